# Model-written.
jobs:
  - resume: "ok both asleep. who's having Ines in september, where did I get with that"
    next: ["childminder", "Farida"]
    dead_ends: ["nanny", "my mum"]
    stale: ["Little Acorns"]
    chats:
      - date: "2026-05-04T21:20:00"
        turns:
          - "I go back to work in sept and have NO childcare for Ines (she'll be 1), need tues weds thurs"
          - "What options have you looked at so far?"
          - "priced up a nanny and its more than I earn. my mum cant, her hip's too bad for lifting"
          - "Any nurseries on your route to work?"
          - "theres Little Acorns by the station, I'll go look round on friday"
          - "Ask about those exact days first, as midweek fills fastest."
      - date: "2026-05-12T13:05:00"
        turns:
          - "Little Acorns was lovely and has no space til next march 🙃 but a dad in the park says his childminder Farida has one leaving in august so im texting her as soon as he sends the number"
          - "Promising. Lead with the days and start date you need."
  - resume: "the gap between Theo's home time and me finishing work... what was the plan again"
    next: ["flexible working", "HR"]
    dead_ends: ["after school club", "swap"]
    stale: []
    chats:
      - date: "2026-05-06T22:00:00"
        turns:
          - "separate headache, from autumn theres nobody to collect Theo at 3.15 on thursdays. I finish at 5 and Marco's on site that day"
          - "Does the school offer anything later?"
          - "after school club has 22 on the waiting list so no. tried to do a swap with Ollie's parents but they need mondays and thats when we have physio"
          - "Is there any give in your own hours?"
          - "maybe if I started at 7. yeah ok im going to put in a flexible working request, HR have a form somewhere"
          - "Explain how the late afternoon would be covered, as that's the usual objection."
          - "good shout. also he told his teacher today I live in the car"
          - "He may have a point on Thursdays."
  - resume: "laundry mountain is now taller than the 5yo. what's next with the machine"
    next: ["spigot", "under the sink"]
    dead_ends: ["filter", "reset"]
    stale: []
    chats:
      - date: "2026-05-07T07:50:00"
        turns:
          - "washing machine stopped full of water, says E18 DRAIN TIME EXCEEDED. help"
          - "Have you been able to check the filter at the bottom?"
          - "yep flooded the kitchen doing it, one hair clip, still same error. pump hums tho. saturday when Marco can take the kids im pulling the hose off the spigot under the sink to see if its gunked up there"
          - "That's a common place for a blockage. Unplug the machine and have a bucket ready."
          - "k. did the hold-the-button reset from youtube as well btw, useless"
          - "It would be, if the water has nowhere to go."
  - resume: "where are we on the little one's travel documents"
    next: ["Snapwell", "studio"]
    dead_ends: ["booth"]
    stale: ["white sheet"]
    chats:
      - date: "2026-05-09T10:40:00"
        turns:
          - "trying to get Ines's first passport done before Porto in august, form is all filled in except the photo"
          - "That's often the hard part with a baby. What happened?"
          - "supermarket booth, £8, four pictures of my forearm"
          - "It's easier if she's lying down."
          - "ok will lay her on a white sheet after her nap and use my phone"
          - "Use daylight and watch for your own shadow."
      - date: "2026-05-16T16:30:00"
        turns:
          - "passport site rejected all eleven white sheet ones. 'We can't find the outline of the head'"
          - "Frustrating. Do you want to keep going at home?"
          - "no im paying someone. Snapwell on the high st do babies, taking her to their studio weds"
          - "Ask for a digital code so you can finish online."
  - resume: "can we carry on with teaching him to cycle"
    next: ["seat", "scoot"]
    dead_ends: ["stabilisers", "grass"]
    stale: []
    chats:
      - date: "2026-05-10T18:15:00"
        turns:
          - "Theo wants to ride his bike properly by his birthday and every attempt ends in tears (both of us)"
          - "What have you tried with him?"
          - "stabilisers just taught him to lean the wrong way so theyve gone. then we tried on grass but he cant get any speed up and topples"
          - "Lower the seat until his feet are flat and let him scoot along a smooth path for a week, just learning balance."
          - "huh. ok yes we'll do that"
          - "Ten minutes at a time is plenty."
          - "ten minutes is all I have in me anyway"
