# Model-written.
jobs:
  - resume: "Please remind me where we stood on the joinery client's bank difference."
    next: ["merchant statements", "card fees"]
    dead_ends: ["transposition", "opening balance"]
    stale: []
    chats:
      - date: "2026-04-08T10:05:00"
        turns:
          - "The March bank reconciliation for Harbottle Joinery is out by £412.38 and I cannot close the quarter until it agrees."
          - "Does it look like a keying error, or something brought forward?"
          - "Not a transposition; I have ticked every entry twice. The opening balance agrees to the penny."
          - "Did they change how they take payments that month?"
          - "They did get a new terminal. It may be paying out net of card fees. I shall ask Mrs Harbottle for the merchant statements."
          - "That would produce many small shortfalls adding up to an odd figure."
          - "She keeps her paperwork in a bread bin, so I am not expecting them promptly."
  - resume: "Where are we with the bakery's rejected filing?"
    next: ["authorisation link", "re-authorise"]
    dead_ends: ["cache", "bridging"]
    stale: ["agent line"]
    chats:
      - date: "2026-04-09T14:40:00"
        turns:
          - "I cannot submit the VAT return for Pellow's Bakery. The software says: 403 CLIENT_OR_AGENT_NOT_AUTHORISED. Every other client goes through."
          - "Have you ruled out the software itself?"
          - "Support had me clear the cache, naturally to no effect. I then tried a bridging spreadsheet and got the identical message."
          - "Then the problem is probably in the tax office's record for that client."
          - "I feared so. I will ring the agent line at eight tomorrow, with a flask."
      - date: "2026-04-15T09:30:00"
        turns:
          - "Fifty-two minutes on the agent line. It emerges that Pellow's incorporated and was given a new VAT number without thinking to tell me."
          - "So your authority is still attached to the old registration."
          - "Quite. I must generate a new authorisation link and have Mr Pellow re-authorise us, in the afternoon when he is awake."
          - "Remember to update the number in your software as well."
  - resume: "I should like to get on with finding a junior. What was to happen next?"
    next: ["apprenticeship", "college"]
    dead_ends: ["agency", "job board"]
    stale: []
    chats:
      - date: "2026-04-10T16:15:00"
        turns:
          - "I need to take on an assistant three days a week before the autumn. I am doing data entry at ten at night."
          - "Where have you looked?"
          - "An agency wanted 22% of salary, which I declined. The job board produced 140 applicants, none in this county."
          - "If you're willing to train someone, contact the apprenticeship coordinator at your local college. They often have accounting students looking for a placement."
          - "Yes, very good. I will do that."
  - resume: "The cold room upstairs: what had I resolved to try?"
    next: ["lockshield", "balance the system"]
    dead_ends: ["bled", "thermostatic head"]
    stale: []
    chats:
      - date: "2026-04-11T09:50:00"
        turns:
          - "A domestic matter. The radiator in the spare bedroom stays stone cold while the rest are scalding, and my sister visits in May."
          - "Is there air in it, or a stuck valve?"
          - "I bled it and got only water. Fitted a new thermostatic head, £19 wasted. My neighbour says to turn down the lockshield on each of the downstairs ones to balance the system, and I mean to try that next."
          - "He's likely right if it's the furthest from the boiler. Count the turns so you can undo them."
          - "I am an accountant. There will be a schedule."
          - "I'd expect nothing less."
  - resume: "Could we resume the family history? I forget what I was about to do regarding my great-grandmother."
    next: ["workhouse", "admission registers"]
    dead_ends: ["1901 census", "parish"]
    stale: ["marriage certificate"]
    chats:
      - date: "2026-04-12T15:25:00"
        turns:
          - "I am trying to establish where my great-grandmother, Ada Threlkeld, was born. About 1893, supposedly in Cumberland."
          - "Which sources have you searched?"
          - "She is not in the 1901 census under any spelling I can devise. Nothing in the parish baptisms either."
          - "She may have grown up under another surname. A record naming her father would help."
          - "Then I shall order her marriage certificate."
          - "The witnesses' names can be useful too."
      - date: "2026-04-24T19:05:00"
        turns:
          - "Ada's marriage certificate has come. A line through the father's name, poor girl, and a witness described as Matron. I intend to write to the county archive about the workhouse admission registers."
          - "That's a promising lead. Give them a range of years and ask them to search by first name too."
  - resume: "Is anything pending on the client circular?"
    next: []
    dead_ends: ["mail merge", "Canva"]
    stale: ["Rosalind"]
    chats:
      - date: "2026-04-13T11:10:00"
        turns:
          - "I am attempting to start a quarterly newsletter for clients and it looks like a ransom note."
          - "What are you making it in?"
          - "A mail merge, which addressed everybody as Dear Surname. Then Canva, which I could not get on with at all."
          - "Is there anyone who could set up a simple layout for you once?"
          - "My niece Rosalind, perhaps. I will ask her on Sunday."
      - date: "2026-04-21T17:30:00"
        turns:
          - "I have abandoned the newsletter and shan't be troubling Rosalind. I asked six clients whether they would read it and they were all very honest."
          - "That's a cheap way to find out. Consider it closed."
