# Model-written.
jobs:
  - resume: "Stain on the ceiling at Alder St. Where are we"
    next: ["overflow"]
    dead_ends: ["caulk", "wax ring"]
    stale: ["moisture meter"]
    chats:
      - date: "2026-09-01T07:48:00"
        turns:
          - "Duplex on Alder. Downstairs tenant has a brown spot on her kitchen ceiling, growing. Upstairs bathroom is right over it. Need to find the leak"
          - "What has been checked upstairs?"
          - "Redid all the caulk in July. Paid a guy 180 to change the wax ring. Still growing"
          - "It would help to learn whether it's wet constantly or only after use."
          - "Brother in law has a moisture meter. I'll have her take readings for a week"
          - "Ask the upstairs tenants to note when they use the tub."
      - date: "2026-09-10T18:22:00"
        turns:
          - "Moisture meter results from Alder. Dry after showers, soaked the two nights the kids had a deep bath"
          - "So it only leaks when the water is high."
          - "Thats what I figure. Going to pull the overflow plate and replace the seal behind it. Need to give them 24 hrs notice"
          - "That matches the pattern well."
  - resume: "what was my next step on the wet cellar at the other house"
    next: ["downspout"]
    dead_ends: ["Drylok", "dehumidifier"]
    stale: []
    chats:
      - date: "2026-09-03T12:10:00"
        turns:
          - "Different property, Quarry Lane. Water on the basement floor northeast corner after every hard rain. Tenants stuff is getting ruined"
          - "Have you done anything to the wall?"
          - "Two coats of Drylok, bubbled right off. Dehumidifier runs all day and cant keep up"
          - "Neither stops water arriving. What's outside that corner?"
          - "Downspout. Dumps right at the foundation now that I think of it. I'll run it out 10 feet toward the street, have pipe in the garage"
          - "That's the cheapest likely fix. Keep a steady slope on it."
          - "Waterproofing outfit wanted 14 grand. Had a nice truck too"
          - "See how the next storm goes before spending anything like that."
  - resume: "Lets pick up fighting the county on what they say my fourplex is worth"
    next: ["comparable sales", "comps"]
    dead_ends: ["Zillow", "informal review"]
    stale: []
    chats:
      - date: "2026-09-02T20:35:00"
        turns:
          - "County raised the assessed value on my fourplex 38 percent. I want it knocked down. Appeal deadline Oct 15"
          - "Have you spoken with the assessor's office?"
          - "Did the informal review. Denied in one sentence. Brought a Zillow printout and the lady said they dont accept those"
          - "Boards want closed transactions. Ask a realtor to pull three to five comparable sales from near the valuation date, since comps are what they weigh most."
          - "OK. I know one who owes me. Will do"
  - resume: "Tenant whos behind. What did I decide"
    next: ["payment plan"]
    dead_ends: ["late fees", "eviction"]
    stale: ["rental assistance"]
    chats:
      - date: "2026-09-04T09:17:00"
        turns:
          - "Mr Tolliver in unit 3 owes two months, 2300. Hours got cut. Six years never a problem. Want to get him caught up"
          - "Has he been in touch about it?"
          - "Yes hes embarrassed. Tacking on late fees only made him quit answering for a while. Not doing an eviction so dont suggest it"
          - "Understood. Some counties have funds that cover arrears directly."
          - "I'll take him the rental assistance form and we can fill it out together"
          - "Bring the lease and a ledger, as they usually ask for both."
      - date: "2026-09-14T16:55:00"
        turns:
          - "Rental assistance turned Tolliver down, fund is empty til next year. He's back to full time though so I am going to type up a payment plan, 200 extra a month, and have him sign it"
          - "That clears it within a year. List each date and amount."
  - resume: "Wife is asking about getting the old family films onto the computer. Where did I leave that"
    next: ["library"]
    dead_ends: ["dongle", "mail-in"]
    stale: []
    chats:
      - date: "2026-09-06T14:44:00"
        turns:
          - "Have 22 VHS tapes of the kids. Want them digitized by Christmas. Heard the library has a machine you can reserve so I'm going to call and get a slot. How long does it take"
          - "Tapes copy in real time, so a two-hour tape takes two hours. Expect several visits."
          - "Figures. Bought a 15 dollar dongle and the sound was 4 seconds behind the picture. Returned it"
          - "The cheap ones often drift on old tapes."
          - "And Lorraine wont hear of a mail-in service. Only copy of her mother is on those"
          - "Understandable. Start with that one."
          - "How big a drive"
          - "A 500 GB drive is plenty for ordinary MP4 files."
