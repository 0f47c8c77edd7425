# Model-written.
jobs:
  - resume: "ok back on the samsung thing where it dies taking a pic. what was i about to do"
    next: ["SavedStateHandle"]
    dead_ends: ["largeHeap", "downsampling"]
    stale: ["LeakCanary"]
    chats:
      - date: "2026-03-02T10:14:00"
        turns:
          - "our android app crashes when you come back from the camera after snapping a receipt. only galaxy A series afaict, about 300 users a day"
          - "Cheaper phones are often short of memory while the camera is open. What does the trace say?"
          - "kotlin.UninitializedPropertyAccessException: lateinit property photoUri has not been initialized\nalready shipped largeHeap=true last week, crash rate didnt move"
          - "That points at lost state more than at a failed allocation. Has anything else been changed?"
          - "ravi added downsampling on the bitmap, also nothing. im gonna run it with LeakCanary after standup in case we're hogging memory"
          - "Fair enough. Go in and out of the capture screen several times so retained objects show up."
      - date: "2026-03-05T16:40:00"
        turns:
          - "LeakCanary came back clean on the receipt screen. BUT i can repro the galaxy crash now, the os kills our process while the camera is up. so the uri has to live in SavedStateHandle, thats the change, just cant get to it till the sprint demo is over"
          - "That fits the uninitialised property exactly. Your repro will double as the test."
  - resume: "where did we get to with iphones not getting alerts?"
    next: ["aps-environment", "entitlements"]
    dead_ends: ["p8", "reinstalling"]
    stale: []
    chats:
      - date: "2026-03-03T14:22:00"
        turns:
          - "push notifications work on my ios debug build and never arrive on testflight. need this sorted before 4.2 goes out"
          - "Does your server get an error back from Apple?"
          - "400 {\"reason\":\"BadDeviceToken\"}. i generated a fresh p8 key, same response"
          - "That error concerns the token, so the key was probably fine. Are the testers' tokens recent?"
          - "yeah had two of them try reinstalling, no dice"
          - "Then I'd unzip the IPA that CI produces and check aps-environment in its signed entitlements. It should say production."
          - "huh ok yes. will do that once ci is unstuck"
  - resume: "my back is killing me again, remind me what the plan was for getting something decent to sit on"
    next: ["liquidator", "Brindle Road"]
    dead_ends: ["Markus", "kneeling"]
    stale: []
    chats:
      - date: "2026-03-01T20:31:00"
        turns:
          - "need a new desk chair, budget 350ish, im 5ft2 and everything is built for giants"
          - "Seat depth and minimum height will matter most. Have you sat in any yet?"
          - "ikea Markus, feet didnt touch the floor. theres an office liquidator on Brindle Road with a load of used ones so im going over there to sit in everything"
          - "Good place for that budget. Look for two or three fingers of space behind your knees."
          - "and before you suggest a kneeling one, borrowed my flatmates, shins were bruised for a week"
          - "Understood, that type is out."
          - "why are armrests always so far apart anyway"
          - "Most are sized for a broad average frame. Some pivot inwards, which helps a lot."
  - resume: "dads big birthday, whats outstanding"
    next: ["deposit"]
    dead_ends: ["narrowboat", "golf club"]
    stale: ["headcount"]
    chats:
      - date: "2026-03-04T21:05:00"
        turns:
          - "somehow im the one organising my dads 70th in may. lunch, family plus his old work lot"
          - "Do you have a place in mind?"
          - "wanted a narrowboat but they max out at 12. golf club is booked solid for weddings"
          - "A pub with a private room might suit. How many are coming?"
          - "genuinely no clue lol. i'll get a headcount out of mum first, no point ringing anywhere without it"
          - "Yes, that decides which rooms are possible."
      - date: "2026-03-09T12:48:00"
        turns:
          - "mum came through with the headcount for the 70th, 26. the Otter and Lamp can do their back room on the 16th"
          - "That's a comfortable size for one room. Is it confirmed?"
          - "pencilled. its only ours once i pay the £120 deposit, waiting for payday"
  - resume: "can we pick up the money that client still owes me"
    next: ["letter before action"]
    dead_ends: ["reminders", "voicemail"]
    stale: []
    chats:
      - date: "2026-03-06T08:55:00"
        turns:
          - "did a freelance flutter app for a dog grooming chain in november, £2,400 invoice still unpaid. i want it paid without it eating my life"
          - "What contact have you had since it fell due?"
          - "three polite reminders, ignored. owners mobile goes straight to voicemail every time"
          - "Do you have their acceptance of the work in writing?"
          - "yep 'looks fab thanks!!' and its live in the store. right, enough being nice, they're getting a letter before action. i'll write it at the weekend"
          - "Include the amount, the original due date and a clear deadline."
          - "the cheek of it, they just opened a 4th branch"
          - "At least it suggests they can pay."
  - resume: "was there anything left to do about that noise on my bike"
    next: []
    dead_ends: ["pedals"]
    stale: ["bottom bracket"]
    chats:
      - date: "2026-03-03T18:47:00"
        turns:
          - "bike creaks once per rotation and its driving me up the wall"
          - "Does it happen both seated and standing?"
          - "havent noticed. took the pedals off and greased them, still there"
          - "The sound travels through the frame, so it could be several things. How old is the drivetrain?"
          - "4 winters. i'll order a bottom bracket i guess"
          - "Check the shell standard before you buy."
      - date: "2026-03-08T11:20:00"
        turns:
          - "bike creak was the SADDLE CLAMP. half a turn with an allen key, 30km of silence. never ordered the bottom bracket and dont need to, done"
          - "The cheapest possible ending. Enjoy the quiet."
