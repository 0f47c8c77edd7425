# Model-written.
jobs:
  - resume: "hiii ok i have coffee and two hours, where did we leave the bumblebee stats"
    next: ["negative binomial", "glmmTMB"]
    dead_ends: ["bobyqa", "rescaling"]
    stale: []
    chats:
      - date: "2026-03-16T23:12:00"
        turns:
          - "my mixed model for the bee visit counts wont converge and its literally all of chapter 3, it says Model failed to converge with max|grad| = 0.0412 (tol = 0.002, component 1)"
          - "Are your predictors on very different scales?"
          - "did the rescaling thing already, same warning, and then switched the optimizer to bobyqa like every forum says and it just fails slower"
          - "How does the variance of the counts compare with the mean?"
          - "umm mean 4 variance 61. oh. ok so poisson was delusional, im going to refit it as negative binomial in glmmTMB when my brain is back"
          - "That's far better suited to counts like those."
          - "why did i not look at that in JANUARY. anyway goodnight"
  - resume: "the hoverfly manuscript!! what do i still owe the journal"
    next: ["rarefaction"]
    dead_ends: ["museum records", "resampling the sites"]
    stale: ["extension"]
    chats:
      - date: "2026-03-18T10:40:00"
        turns:
          - "got major revisions on my hoverfly paper and reviewer 2 thinks the species richness differences are just bc i spent longer at some farms, which, rude but possible"
          - "What options have you considered for answering that?"
          - "resampling the sites is impossible, two of them are housing estates now. went through museum records for a baseline and theres like nine specimens total so no"
          - "How long do you have?"
          - "til the 30th which is not happening, first thing im doing is asking the editor for an extension"
          - "Editors nearly always grant one if you ask early."
      - date: "2026-03-25T14:05:00"
        turns:
          - "editor gave me the extension, mid may!! and i cornered my supervisor by the microwave and she says just run rarefaction curves per farm and reviewer 2 will go away so thats the plan"
          - "That addresses unequal effort directly, using the data you already have."
          - "she said it like it was obvious, im fine, its fine"
  - resume: "so how am i paying for the finland trip again, what was the next move"
    next: ["student volunteer", "volunteer"]
    dead_ends: ["department fund", "society grant"]
    stale: []
    chats:
      - date: "2026-03-19T12:25:00"
        turns:
          - "my poster got accepted in turku and i have zero money to go, registration alone is 420 euro"
          - "Congratulations! Is there any travel support where you are?"
          - "department fund is empty til october and the society grant needs you to have been a member for a year, ive been one since tuesday"
          - "Many conferences waive the fee for helpers. You could email the organisers and ask to be a student volunteer."
          - "ooh yes ok doing that"
          - "Mention your accepted poster in the first line."
  - resume: "can we go back to the gross wall in my bedroom"
    next: ["environmental health", "council"]
    dead_ends: ["bleach", "dehumidifier"]
    stale: ["landlord"]
    chats:
      - date: "2026-03-15T18:00:00"
        turns:
          - "theres black mould behind my bed and i want it gone permanently bc i keep waking up coughing"
          - "Move the bed away from it, and get the cough checked if it lasts. What have you tried?"
          - "bleach twice, back in ten days both times, and ran priyamvadas dehumidifier for a month and the patch actually grew. its wetter when it rains??"
          - "That suggests water coming in from outside, which is a building repair."
          - "ugh ok ill send the landlord photos tonight"
      - date: "2026-03-28T11:35:00"
        turns:
          - "messaged the landlord about the mould and his entire reply was 'open a window'. so im reporting it to environmental health at the council, my housemate says they can make him fix it"
          - "They can inspect and order repairs. Include dated photos and his reply."
  - resume: "what was i gonna do about nobody talking in my tuesday class"
    next: ["anonymous poll", "poll"]
    dead_ends: ["cold calling", "chocolate"]
    stale: []
    chats:
      - date: "2026-03-24T17:20:00"
        turns:
          - "i teach a first year ecology seminar and its fifty minutes of total silence, i need them to SPEAK. next session im opening with an anonymous poll on their phones so they can be wrong in private first"
          - "That lowers the stakes nicely. What have you tried before?"
          - "cold calling, one girl nearly cried and then i nearly cried. also bribed them with chocolate and they ate it silently"
          - "Pick a question that will split the room, so there's something to argue about."
          - "are pandas worth it. thatll do it lol"
          - "It very likely will."
