# Model-written.
jobs:
  - resume: "depot link. status? whats my next move"
    next: ["MSS", "1360"]
    dead_ends: ["rekey", "firmware"]
    stale: []
    chats:
      - date: "2026-02-10T11:08:00"
        turns:
          - "ipsec tunnel HQ to the Harlow depot. up, pings fine, but file copies hang and half the intranet wont load. started when they changed ISP"
          - "Do the stalls line up with anything in the tunnel logs?"
          - "thought it was rekey timers, matched them both ends, nope. new firmware on the far box, nope"
          - "What's the largest ping that gets through with don't-fragment set?"
          - "1372 ok, 1373 vanishes. ffs. right so clamp MSS to 1360 on the tunnel ints, cant touch it til the change window"
          - "That matches a 1400-byte path with no ICMP coming back."
          - "and ofc the ISP swore nothing was different"
  - resume: "where are we on the handhelds falling off the wireless"
    next: ["802.11r", "fast transition"]
    dead_ends: ["tx power", "DHCP"]
    stale: ["survey"]
    chats:
      - date: "2026-02-11T15:30:00"
        turns:
          - "barcode scanners in the main warehouse keep dropping wifi, pickers are ready to lynch me"
          - "While moving or also standing still?"
          - "mostly moving. cranked tx power up and it got worse so thats reverted. not DHCP either, pool is 40% used"
          - "It sounds like either coverage gaps or slow roaming."
          - "ya. will walk the aisles fri and do a proper survey"
          - "Carry one of the scanners too, as its radio is weaker than a laptop's."
      - date: "2026-02-16T09:12:00"
        turns:
          - "warehouse survey done, -62 or better everywhere so coverage is fine. scanners take 3 secs doing a full EAP on every roam tho"
          - "That is long enough to drop their sessions. Do they support anything quicker?"
          - "datasheet says yes. turning on 802.11r (fast transition) on a test ssid is next, when i get a quiet shift"
          - "A separate SSID is wise, since older clients sometimes object."
  - resume: "need to get going on my cert renewal again, what did i say id do"
    next: ["automation course"]
    dead_ends: ["resit", "Amsterdam"]
    stale: []
    chats:
      - date: "2026-02-09T20:50:00"
        turns:
          - "CCNP lapses in june and im 32 continuing ed credits short. need to keep it, its in my contract"
          - "You can earn the credits or pass a qualifying exam. Any preference?"
          - "no way im doing a resit with a 5 month old in the house. theres a self paced automation course worth exactly 32, gonna enrol on that"
          - "That suits broken evenings. Leave some time for the credits to post."
          - "wouldve got a chunk from the Amsterdam conference but boss killed the travel budget"
          - "A shame, though you have a route that doesn't need it."
  - resume: "back bedroom still freezing. where did i get to"
    next: ["lockshield"]
    dead_ends: ["bled", "TRV"]
    stale: []
    chats:
      - date: "2026-02-14T08:41:00"
        turns:
          - "one radiator stays lukewarm, the nursery, furthest from the boiler. rest of house is tropical"
          - "Is it cooler at the top or evenly lukewarm?"
          - "even. bled it, only water came out. had the TRV head off and the pin moves fine"
          - "Does it heat up if you turn the others off?"
          - "hang on.... yep roasting"
          - "Then the nearer ones are taking the flow. Close the lockshield on each downstairs radiator most of the way, and reopen a little at a time."
          - "so QoS for water. ok sold, job for next day off"
  - resume: "whats the latest on us getting a bigger motor"
    next: ["insurance quote"]
    dead_ends: ["Qashqai", "leasing"]
    stale: ["test drive"]
    chats:
      - date: "2026-02-12T22:03:00"
        turns:
          - "need to replace the fiesta with something that takes a pram and a greyhound. 13k tops"
          - "An estate is likely your best fit. Looked at any?"
          - "wife liked the Qashqai til we put the pram in, no room left for dog. leasing is out, i do 22k miles a year"
          - "An Octavia estate has a much longer boot and is common at that price."
          - "theres one local actually, 2019. ill book a test drive"
          - "Take the pram with you."
      - date: "2026-02-21T17:26:00"
        turns:
          - "test drive of the octavia went great, pram AND dog in. dealer holding it a week. not saying yes til ive got an insurance quote on it tho, got burned last time"
          - "Sensible. Use the exact registration, as trim level changes the price."
  - resume: "did i leave anything hanging with that old storage box in the garage"
    next: []
    dead_ends: ["PSU"]
    stale: ["capacitors"]
    chats:
      - date: "2026-02-08T14:19:00"
        turns:
          - "trying to revive my old 4 bay NAS for the garage lab. blinks blue, never boots"
          - "Does it do the same with the disks out?"
          - "same. known good PSU off a mate, same"
          - "That leaves the board. Is anything visibly damaged?"
          - "two capacitors look a bit domed, ill get some and solder them in"
          - "Match the capacitance and use at least the same voltage rating."
      - date: "2026-02-19T21:44:00"
        turns:
          - "binning the NAS project. never bought the capacitors, nothing on it i need, took it to ewaste today. not replacing it"
          - "Fair call. That's one thing off the list."
