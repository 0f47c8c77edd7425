# Model-written.
jobs:
  - resume: "Back on the bakery identity — where did I stop?"
    next: ["ligature"]
    dead_ends: ["wheat", "script"]
    stale: ["monogram"]
    chats:
      - date: "2026-07-01T10:20:00"
        turns:
          - "Working on a logo for Otter & Loft, a bakery. Brief is \"warm but not cute\", which, thanks"
          - "What have they seen so far?"
          - "A wheat mark (rejected, every bakery has one) and a script version that turns to soup at stamp size"
          - "So it needs to be simple and their own. Anything in the name to use?"
          - "I'll sketch a monogram tomorrow, O with the L tucked inside"
          - "Test it small early on."
      - date: "2026-07-08T15:55:00"
        turns:
          - "Bakery monogram looks exactly like a clock at three. Killing it. Going plain wordmark and drawing a custom tt ligature, that can be the whole idea"
          - "One distinctive detail should survive at any size."
  - resume: "what was the next move on the muddy colour for the gin people"
    next: ["Pantone", "spot ink"]
    dead_ends: ["ICC", "saturation"]
    stale: []
    chats:
      - date: "2026-07-02T17:10:00"
        turns:
          - "Proofs for the Saltmarsh gin labels came back and my lovely orange is the colour of gravy. Need it right before the run on the 30th"
          - "Did you export with the printer's own profile?"
          - "Yep, redid it with their ICC file, second proof identical. So I'm going to ask Des at the printers what a Pantone would add to the bill"
          - "Bright orange is beyond four-colour process, so a spot ink makes sense."
          - "Figured. Also pushed the saturation, which just got me louder gravy"
          - "It can't go past what the inks can mix."
  - resume: "That client who still hasn't coughed up. Where are we?"
    next: ["letter before action"]
    dead_ends: ["reminders", "accounts line"]
    stale: []
    chats:
      - date: "2026-07-03T09:05:00"
        turns:
          - "Fennick Studio owe me £2,350, now 74 days late. I would like to be paid and also to scream"
          - "Both reasonable. What have you sent them?"
          - "Four friendly reminders with steadily fewer exclamation marks. Ignored. Their accounts line rings out"
          - "Have they ever questioned the work?"
          - "No! It's on their homepage!"
          - "Then send a letter before action giving them 14 days and adding statutory interest."
          - "Ugh. Okay. Yes. You're right"
          - "Keep it short and factual."
  - resume: "Can we look at why my own site crawls again"
    next: ["showreel", "still frame"]
    dead_ends: ["WebP", "caching"]
    stale: []
    chats:
      - date: "2026-07-06T21:30:00"
        turns:
          - "My portfolio takes forever on phones. Test says Largest Contentful Paint 11.4 s. Want it under 3 before I start pitching"
          - "Are the images optimised?"
          - "Converted all 90 to WebP, saved half a second. A caching plugin broke the grid so that came straight off"
          - "What's the biggest file in the report?"
          - "...oh. 38MB autoplaying showreel. Right, I'll swap it for a still frame with a play button at the weekend"
          - "That should account for most of it."
          - "It was so pretty though"
  - resume: "the flea market seat, what comes next?"
    next: ["oxalic acid"]
    dead_ends: ["mayonnaise"]
    stale: ["sanding"]
    chats:
      - date: "2026-07-05T13:45:00"
        turns:
          - "Non-work! Got a 60s oak chair at the flea market and I'm trying to get a black ring off the arm"
          - "Have you put anything on it yet?"
          - "Mayonnaise, because the internet said so. Ring unchanged, chair smells like lunch"
          - "That trick is for white marks. Is the arm solid wood?"
          - "Solid, yes. I'll try a light sanding on Sunday"
          - "Go with the grain and stop if it isn't lifting."
      - date: "2026-07-13T18:25:00"
        turns:
          - "Sanding didn't shift the ring on the chair, it goes deep"
          - "Black marks in oak are often iron stains, which need a chemical treatment."
          - "That's what the man at the hardware shop said. He's ordering me some oxalic acid, I'll brush it on when it's in"
          - "Wear gloves and goggles, and treat the whole arm so it matches."
  - resume: "Where did the hunt for somewhere to work end up?"
    next: []
    dead_ends: ["library"]
    stale: ["Ropeworks"]
    chats:
      - date: "2026-07-02T08:40:00"
        turns:
          - "I need to find a desk outside my flat. Caught myself presenting to the cat"
          - "What do you need from the space?"
          - "Calls and somewhere to leave a monitor. Did a week at the library, can't do either there"
          - "So a fixed desk in a shared space. Any nearby?"
          - "The Ropeworks has one going, I'll book a viewing"
          - "Ask about the notice period."
      - date: "2026-07-10T19:00:00"
        turns:
          - "Took the Ropeworks desk! Signed, moved in, have a key and a mug. Search over"
          - "Congratulations, and condolences to the cat."
