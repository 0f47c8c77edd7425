# Model-written.
jobs:
  - resume: "yo, the guy falling out of the world. what were we trying next"
    next: ["AnimatableBody2D"]
    dead_ends: ["tick rate", "thicker colliders"]
    stale: []
    chats:
      - date: "2026-05-04T01:15:00"
        turns:
          - "godot 4, player clips straight thru elevators when theyre going up. only up. down is fine"
          - "Does it depend on how fast they move?"
          - "nah. doubled the tick rate, still clips. thicker colliders, he just gets stuck INSIDE them which is funnier but not shippable"
          - "What node type are they, and how do you move them?"
          - "staticbody and i tween the position"
          - "That teleports them as far as physics is concerned. Convert them to AnimatableBody2D and run the tween in the physics step."
          - "bet. tomorrow tho its 1am"
  - resume: "where'd we land on the jittery view when you run"
    next: ["subviewport"]
    dead_ends: ["vsync", "smoothing", "pixel snap"]
    stale: []
    chats:
      - date: "2026-05-05T14:30:00"
        turns:
          - "camera shimmers whenever the player runs, whole background kinda vibrates. a tester said it made her seasick"
          - "Is it tied to monitor refresh?"
          - "toggled vsync, identical. killed camera smoothing, also identical but now ugly"
          - "With low-res art it's often fractional positions being rounded differently."
          - "ooh theres a pixel snap setting, ill flip that and send her a build"
      - date: "2026-05-10T16:00:00"
        turns:
          - "pixel snap made the camera WORSE lmao, now the player vibrates too. gonna bite the bullet and render the world into a subviewport then offset that by the leftover fraction"
          - "That's the reliable approach. Leave a one-pixel margin so the edges don't show."
          - "rip my weekend"
  - resume: "store page stuff, hit me, whats the next thing"
    next: ["contract", "half upfront"]
    dead_ends: ["screenshot", "fiverr"]
    stale: ["shortlist"]
    chats:
      - date: "2026-05-02T12:10:00"
        turns:
          - "need proper capsule art for my steam page, click through is 0.6% which i gather is a war crime"
          - "What's there now?"
          - "screenshot with the logo slapped on, unreadable at small size. paid a fiverr guy and got a frog with three hands"
          - "An illustrator with shipped store art is worth the money here."
          - "ya. ill make a shortlist from the credits of games i like, budget like 700"
          - "Judge their portfolios at thumbnail size."
      - date: "2026-05-12T18:45:00"
        turns:
          - "did the shortlist and my fave said YES to the capsule, marisol vantongeren, 650. ball's in my court, i gotta send her a contract and half upfront"
          - "Great. Make sure it covers layered source files and marketing use."
  - resume: "my wrist thing / the desk setup, what did i say id do"
    next: ["physio"]
    dead_ends: ["vertical mouse", "brace"]
    stale: []
    chats:
      - date: "2026-05-06T20:20:00"
        turns:
          - "right wrist starts aching after about 2 hrs of level editing, been a month, need to get this handled before crunch"
          - "Any numbness or tingling? And what have you changed so far?"
          - "no tingling. vertical mouse just moved the ache an inch left, drugstore brace did zip. so im booking the physio by the climbing gym like an adult"
          - "Good call after a month. Take a photo of how you sit so they can see it."
          - "absolutely not, i sit like a shrimp"
          - "That's exactly what they need to know."
  - resume: "ok the soundtrack. i was teaching myself and then?? what now"
    next: ["transcribe", "bassline"]
    dead_ends: ["theory textbook", "loop packs"]
    stale: []
    chats:
      - date: "2026-05-08T23:00:00"
        turns:
          - "trying to learn enough music to score my own game. everything i make is 4 bars long and sounds like a microwave"
          - "How have you been going about it?"
          - "got 30 pages into a theory textbook and retained nothing. tried loop packs and it sounded like a bank advert"
          - "Do you learn better by taking things apart?"
          - "100%, thats how i learned code. ok so ill transcribe one swamp level track i love by ear, just melody and bassline, see how it gets past bar 4"
          - "Slow it to half speed and it'll be much easier."
          - "also my cat just walked on the keys and honestly it was better than mine"
