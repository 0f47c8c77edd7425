# Model-written.
jobs:
  - resume: "water for the cattle up top. where was i"
    next: ["stop tap", "gateway"]
    dead_ends: ["ballcock", "airlock"]
    stale: []
    chats:
      - date: "2026-06-01T06:20:00"
        turns:
          - "trough in top field barely filling. 30 heifers up there and im carting water twice a day"
          - "Is the flow poor at the pipe itself, or only through the valve?"
          - "pipe. put a new ballcock on before i thought to look, waste of 14 quid. bled it and no airlock either"
          - "Then there's a restriction or leak further back. Any wet ground along the line?"
          - "no but theres an old stop tap buried in the gateway and the silage trailers been over it. will dig that out once we finish carting"
          - "A crushed fitting there would explain it."
  - resume: "What was next for stopping the ewes getting out"
    next: ["earth stakes", "earth rods"]
    dead_ends: ["energiser", "strimmed"]
    stale: ["insulators"]
    chats:
      - date: "2026-06-02T21:05:00"
        turns:
          - "electric fence on the bank only reading 1500v. ewes walking through it like a bead curtain"
          - "Does the unit read properly with the fence disconnected?"
          - "8000 so energiser is fine. strimmed the whole length sunday, no better"
          - "Could it be shorting at the posts?"
          - "could be. ill walk it and change any cracked insulators"
          - "Listen for ticking as you go."
      - date: "2026-06-09T20:40:00"
        turns:
          - "changed 9 insulators, fence still weak. grounds like concrete with this dry. going to knock two more earth stakes in down by the ditch where its damp"
          - "Dry soil does weaken the circuit. Space the earth rods about three metres apart."
  - resume: "that hedge money, what have i still to do"
    next: ["RLE1"]
    dead_ends: ["browser", "phoned"]
    stale: []
    chats:
      - date: "2026-06-04T12:45:00"
        turns:
          - "trying to put in for the hedgerow grant. site says 'Parcel 4471 is not linked to this business'. weve farmed it since 1974"
          - "It sounds like their land record is wrong. Has anyone looked at it?"
          - "neighbour had the same. says you have to send an RLE1 to get it put back on so thats my job for the next wet day"
          - "Include a map with the field clearly marked."
          - "aye. daughter tried it on another browser, same message. phoned them and all, lad just read the screen back to me"
          - "Neither would change the record, so the paperwork is the way."
  - resume: "any further on with replacing the old tup"
    next: ["scrapie", "genotype"]
    dead_ends: ["borrowing", "insemination"]
    stale: ["Garthwaite"]
    chats:
      - date: "2026-06-06T19:30:00"
        turns:
          - "need a new ram for autumn. old lad is related to half the flock now. 600 tops"
          - "Are you set on buying?"
          - "yes. not borrowing again, last one brought foot rot. vet priced insemination and its daft for 80 ewes"
          - "Any breeders nearby you trust?"
          - "Garthwaite has shearlings, ill run over and see them sunday"
          - "Check teeth and feet while you're there."
      - date: "2026-06-16T21:15:00"
        turns:
          - "Garthwaite had sold all the decent ones. seen a good shearling ram advertised over the moor though, 550"
          - "In budget, then. Will you go and see him?"
          - "not till ive had his scrapie genotype off the woman. will ring her for it"
  - resume: "the thing i have to say at our Beth's do. where had we got"
    next: ["pet lamb"]
    dead_ends: ["jokes", "poem"]
    stale: []
    chats:
      - date: "2026-06-07T22:10:00"
        turns:
          - "daughter Beth gets married in august and i have to write a speech. would sooner calve a cow in a ditch"
          - "Short and true is all it needs to be. Anything on paper?"
          - "got some jokes off the internet, wife says not in front of the vicar. tried a poem. nothing rhymes with Duncan"
          - "Is there a memory that sums her up?"
          - "she took a pet lamb to school on the bus when she was 7. ill get that written down first and see how long it runs"
          - "That's the heart of it. Write it the way you'd tell it."
          - "rain due thursday anyway"
