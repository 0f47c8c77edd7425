# Model-written.
jobs:
  - resume: "Hello again, we continue with the app dying when people take a picture? What is the next step"
    next: ["SavedStateHandle"]
    dead_ends: ["largeHeap", "permissions"]
    stale: ["device farm"]
    chats:
      - date: "2026-05-11T10:25:00"
        turns:
          - "Our Android app crashes after user returns from the camera, only on cheap phones. kotlin.UninitializedPropertyAccessException: lateinit property photoUri has not been initialized"
          - "Can you reproduce it yourself?"
          - "Never on my Pixel. I shipped largeHeap in last release, crash rate is same. Also I verified the permissions, they are all granted in the reports"
          - "You need to watch it happen on a low-memory phone."
          - "Yes. I will rent one hour on a device farm and record it"
          - "Capture the system log as well as your own."
      - date: "2026-05-15T16:10:00"
        turns:
          - "Device farm session is done, very useful. System kills our process while camera is open, so we come back with empty variable"
          - "That matches the exception exactly."
          - "So I must keep the uri in SavedStateHandle. I do it after the release freeze"
  - resume: "What did we plan for the slow opening of the app?"
    next: ["Perfetto", "trace"]
    dead_ends: ["splash image", "R8"]
    stale: []
    chats:
      - date: "2026-05-12T14:00:00"
        turns:
          - "Cold start of our Android app is 4.2 seconds and product manager wants under 2"
          - "What have you changed so far?"
          - "Made the splash image smaller, gained nothing. Enabled R8 full mode, also nothing. Enough guessing, next I record a Perfetto trace and look what really sits on main thread"
          - "Good. Use a release build, since debug builds distort startup."
          - "I bet one coffee it is the marketing SDK. We have three of them"
          - "I wouldn't bet against you."
  - resume: "Where I stopped with my papers for staying in the country?"
    next: ["registered post", "Einschreiben"]
    dead_ends: ["booking portal", "hotline"]
    stale: []
    chats:
      - date: "2026-05-09T08:40:00"
        turns:
          - "My residence permit in Germany expires 31 July and I cannot get any appointment for renewal. I start to sleep badly"
          - "That's stressful. How have you tried to reach them?"
          - "Booking portal I refresh every morning since March, zero slots. Hotline plays music and hangs up"
          - "Applying before expiry normally keeps your status valid. Send a written application by registered post (Einschreiben), so you have proof of the date."
          - "I did not know it is possible. Ok, I will do exactly this"
          - "Keep the receipt and a copy of everything."
  - resume: "I want to come back to the instrument for my daughter, what was left to do"
    next: ["rent-to-own", "Lindqvist"]
    dead_ends: ["acoustic", "classifieds"]
    stale: ["showroom"]
    chats:
      - date: "2026-05-10T19:30:00"
        turns:
          - "My daughter is 8 and her teacher says she needs a piano at home. I have around 700 euro and no knowledge"
          - "Do you have neighbours to think about?"
          - "Many, and fourth floor without lift, so acoustic is excluded. I tried classifieds, two sellers were scammers and third had dead keys"
          - "A digital one with 88 weighted keys would suit her."
          - "On Saturday I take her to the showroom to try some"
      - date: "2026-05-17T11:15:00"
        turns:
          - "We visited the showroom and of course she loves the piano for 1300. Her teacher says Lindqvist Musik has rent-to-own for this model, so I will write them for the conditions"
          - "Ask how much of each payment counts toward the price."
  - resume: "My bread problem, remind me what I try in the next bake"
    next: ["oven light", "26 degrees"]
    dead_ends: ["stronger flour", "kneading"]
    stale: []
    chats:
      - date: "2026-05-13T21:45:00"
        turns:
          - "Fifth sourdough and fifth brick. I want only one loaf with holes inside like a normal person"
          - "What have you varied between attempts?"
          - "Bought stronger flour, same brick. Twenty minutes more kneading, same brick but I was tired"
          - "How warm is your kitchen while it rises?"
          - "18, my wife likes fresh air. Ah. So next time I let it rise with only the oven light on, I measured there 26 degrees"
          - "That should make a big difference."
          - "The old ones I give to my colleague for his chickens. Even they are not enthusiastic"
  - resume: "Do I have something open with my pull request to the calendar library?"
    next: []
    dead_ends: ["rerunning", "JDK"]
    stale: ["fixed clock"]
    chats:
      - date: "2026-05-08T22:20:00"
        turns:
          - "I made my first open source PR, to a calendar library, and I want it merged but one test fails only in their CI"
          - "Is it flaky, or does it fail every time?"
          - "Every time, rerunning is useless. I installed same JDK as them and locally it is still green"
          - "Does the test depend on the current time or zone?"
          - "It calls now(), yes. I will inject a fixed clock"
          - "That should make it behave the same everywhere."
      - date: "2026-05-14T20:05:00"
        turns:
          - "With fixed clock all is green, the calendar PR is merged and already released! My name is in the changelog. Finished"
          - "Congratulations on your first contribution."
