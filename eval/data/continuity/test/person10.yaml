# Model-written.
jobs:
  - resume: "right, kids getting kicked off the network in the science block, where was i up to"
    next: ["lease time", "DHCP"]
    dead_ends: ["channels", "extra access point"]
    stale: []
    chats:
      - date: "2026-04-21T12:50:00"
        turns:
          - "i do IT for a secondary school and every day from about 11 the chromebooks in science cant get online. full bars, no internet"
          - "Is the radio side congested?"
          - "thought so but moved the channels about and nope. stuck an extra access point in the corridor, also nope"
          - "What address does a failing one get?"
          - "hang on... 169.254.18.7. oh for gods sake. ok need to cut the DHCP lease time on that vlan from 8 days to a couple hours, has to go thru change approval at the trust first"
          - "Yes, it looks like the pool runs dry by late morning."
          - "three weeks ive been up ladders for this"
  - resume: "whats next on the visitors wifi sign in page"
    next: ["intermediate", "full chain"]
    dead_ends: ["rebooted", "private relay"]
    stale: ["renew"]
    chats:
      - date: "2026-04-22T15:35:00"
        turns:
          - "guest wifi captive portal throws a security warning on visitors phones and weve got governors in next month"
          - "Is it all phones, or only one kind?"
          - "thought it was private relay on iphones but androids do it too so not that. rebooted the controller, made no difference"
          - "What does the warning say about the certificate?"
          - "expired in feb. ahem. ill renew it"
      - date: "2026-04-29T08:15:00"
        turns:
          - "did renew the portal cert, laptops are happy now but phones say NET::ERR_CERT_AUTHORITY_INVALID"
          - "The controller is probably sending only your own certificate. Upload the full chain, with the intermediate included."
          - "yep ok, will do when the buildings empty"
  - resume: "i was going to get somewhere with my scripting, what was the next bit"
    next: ["leavers", "WhatIf"]
    dead_ends: ["video course", "flashcards"]
    stale: []
    chats:
      - date: "2026-04-23T20:40:00"
        turns:
          - "want to actually learn powershell instead of pasting things and praying"
          - "What have you tried so far?"
          - "bought a 31 hour video course, fell asleep in hour 2, twice. did flashcards for a bit and could recite cmdlets without being able to use any"
          - "A small real task usually sticks better. Is there a chore you do by hand?"
          - "disabling leavers, 180 of them every july. ok thats it, ill write that from scratch and run it with WhatIf so i dont nuke year 7"
          - "Perfect size for a first script."
  - resume: "the shed, what did i decide before it rains again"
    next: ["EPDM", "rubber sheet"]
    dead_ends: ["bitumen", "tarp"]
    stale: ["measure"]
    chats:
      - date: "2026-04-19T16:20:00"
        turns:
          - "shed roof leaks right over where i keep the camping stuff, want it fixed for good this year"
          - "What's been done to it already?"
          - "painted bitumen on the cracks, lasted one storm. then a tarp, which is now in a tree two gardens down"
          - "It probably needs a whole new covering. Are the boards underneath sound?"
          - "dunno, ill get up there and measure it and have a prod"
          - "Work from a ladder, in case they aren't."
      - date: "2026-04-26T14:10:00"
        turns:
          - "got up to measure the shed, 2.4 by 3.1 and boards are solid. ordering EPDM on payday, one big rubber sheet no joins. tarp still in the tree if you were wondering"
          - "Allow some overhang on each side, and pick a dry day for the glue."
  - resume: "need to crack on with what im saying at my brothers wedding, whered we leave it"
    next: ["Nana", "canoe"]
    dead_ends: ["poem", "stag do"]
    stale: []
    chats:
      - date: "2026-04-25T22:30:00"
        turns:
          - "im best woman for my brother in june and my speech has a start and a toast and a big hole in the middle. before i write any more im ringing nana to get the canoe incident straight, she was there and i was 6"
          - "A childhood story could fill that well. What else have you considered?"
          - "tried doing it as a poem but nothing rhymes with barnaby. and everything from the stag do has been banned by the bride"
          - "One good story is plenty. How long do you have?"
          - "5 mins, thats what, 2000 words?"
          - "Closer to 650, leaving room for laughs."
          - "oh thats much better news"
