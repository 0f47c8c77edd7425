# Model-written.
jobs:
  - resume: "Picking up the Okonedo extension and the council's objection - what's the next move?"
    next: ["hipped"]
    dead_ends: ["obscured glazing", "precedent"]
    stale: ["daylight study"]
    chats:
      - date: "2026-06-02T09:40:00"
        turns:
          - "Planning officer is minded to refuse the two-storey rear extension for the Okonedos - 'overbearing' on no. 14. I need to get it to an approval without losing the bedroom."
          - "What have you offered her so far?"
          - "Obscured glazing on the flank - irrelevant, she says, it's bulk not privacy. Cited the precedent at no. 22, she says that predates the local plan."
          - "Evidence about the effect on the neighbour might carry more weight."
          - "Agreed, I'll run a daylight study and send it over."
          - "Show existing and proposed side by side."
      - date: "2026-06-09T15:25:00"
        turns:
          - "Sent the daylight study for the Okonedos. Passes everything, officer unmoved. She did let slip that it's the gable she hates, so I'm redrawing with a hipped roof - she'll take amendments until the 26th."
          - "That cuts the bulk at the boundary and keeps the floor area."
  - resume: "where was I on getting the chapel signed off for escape"
    next: ["water mist"]
    dead_ends: ["external stair", "lobby"]
    stale: []
    chats:
      - date: "2026-06-03T14:12:00"
        turns:
          - "Chapel conversion - building control won't pass the mezzanine bedroom because the only way out is down through the open kitchen. Need a fire strategy they'll accept."
          - "Can you provide a second route or protect the existing one?"
          - "External stair was vetoed by conservation. Drew a lobby at the bottom and it slices the big window in half, client nearly wept."
          - "Did the inspector indicate any flexibility?"
          - "He'd 'consider suppression'. So it's on me to get a water mist supplier to do an outline design. Haven't approached anyone yet."
          - "Give them the ceiling heights early, as those can limit what's certified."
          - "5.8m at the ridge. The Methodists were not thinking of me."
  - resume: "The model that takes forever to open - what hadn't I tried yet?"
    next: ["DWG"]
    dead_ends: ["purge", "RAM"]
    stale: []
    chats:
      - date: "2026-06-04T18:05:00"
        turns:
          - "Revit file for the primary school has gone from 180MB to 900 and takes 14 min to open. Want it usable again before tender."
          - "Have you cleared out unused content?"
          - "Ran purge three times, saved 11MB. Just found out our student imported and exploded a survey DWG on every level, so hunting those down and deleting them is Friday's job."
          - "That could well explain it. Work on a detached copy first."
          - "IT's answer was more RAM, which we bought, and which changed nothing. How do I raise it with him without crushing him? He's very keen."
          - "Show him the file size before and after, and treat it as something everyone does once."
  - resume: "Can we return to renewing the practice's cover?"
    next: ["run-off"]
    dead_ends: ["higher excess", "comparison site"]
    stale: ["broker"]
    chats:
      - date: "2026-06-01T08:30:00"
        turns:
          - "Professional indemnity renewal is in - £7,800, up from 4,900, no claims ever. Expires 30 June. I need something I can afford."
          - "Have you tried adjusting the terms?"
          - "A higher excess takes off all of £200. Tried a comparison site and everyone declined as soon as I ticked basements."
          - "A construction specialist would have access to other underwriters."
          - "Ilse down the corridor swears by her broker, I'll send him the proposal form."
          - "Include a short note on how few basements you do."
      - date: "2026-06-11T13:18:00"
        turns:
          - "Broker has come back with £5,600 for the indemnity policy. Tempting."
          - "That's much better. Does the wording match what you have?"
          - "Mostly, but it's silent on run-off and I may retire in five years. Emailing the underwriter to ask about that before I accept anything."
          - "Worth having in writing."
  - resume: "My poor tree on the terrace - what was I supposed to do for it?"
    next: ["rootball", "vine weevil"]
    dead_ends: ["feed", "shade"]
    stale: []
    chats:
      - date: "2026-06-07T11:00:00"
        turns:
          - "The Japanese maple in the big pot is wilting and dropping leaves, in June. It was my father's, I'd really like to save it."
          - "Is the compost dry, or wet?"
          - "Evenly damp. Gave it seaweed feed, no response. Dragged it into the shade three weeks ago - still declining."
          - "Any damage on its leaves or on nearby plants?"
          - "Neat little notches round the edges of the bergenia next to it, like a ticket punch."
          - "That suggests vine weevil. Slide the tree out and inspect the rootball for white C-shaped grubs."
          - "Ugh. All right - it's a two person lift so when my son's next over."
