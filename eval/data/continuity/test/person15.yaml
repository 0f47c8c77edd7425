# Model-written.
jobs:
  - resume: "back from the run of gigs. what was next on the noisy combo"
    next: ["preamp valve", "12AX7"]
    dead_ends: ["cable", "socket"]
    stale: ["reverb tank"]
    chats:
      - date: "2026-02-03T14:10:00"
        turns:
          - "my amp's developed a crackle, like bacon frying, comes in after ten mins or so. gotta fix it before the march dates"
          - "Does it happen with nothing plugged into the input?"
          - "yeah so its not the cable. tried a different socket at the rehearsal place too, same breakfast"
          - "So it's inside the amp. Stick to parts you can reach without opening the chassis."
          - "ill unhook the reverb tank tmrw, its been dropped enough times"
          - "Do it with the power off, then let it warm up fully."
      - date: "2026-02-11T12:30:00"
        turns:
          - "amp still sizzles with the reverb tank unhooked. got a spare 12AX7 coming in the post, will swap the first preamp valve when it lands"
          - "Good suspect. Let everything cool before you pull it."
  - resume: "the glitches when i'm tracking at home, where'd we leave it"
    next: ["wifi", "airplane mode"]
    dead_ends: ["buffer", "hub"]
    stale: []
    chats:
      - date: "2026-02-05T23:40:00"
        turns:
          - "getting little pops in everything i record on the laptop. log says 'Audio dropout detected at 00:01:02'. ruined the one good take of the night"
          - "Have you tried a larger buffer?"
          - "up to 1024, still there. took the hub out and went direct, still there. weird thing is its almost exactly every minute"
          - "That regularity suggests a background network scan. Record five minutes with wifi off, or in airplane mode, and see if they stop."
          - "alright deal. tomorrow tho, downstairs just banged on the ceiling"
          - "Tomorrow it is."
  - resume: "what am i meant to be doing about the cash from that telly thing"
    next: ["cue sheet"]
    dead_ends: ["web form", "publisher"]
    stale: []
    chats:
      - date: "2026-02-06T11:25:00"
        turns:
          - "one of my tunes got used in a cooking show last summer and ive seen zero royalties. want to chase it"
          - "Is the track registered with your collecting society?"
          - "yep since 2021. so next im emailing the production company for the cue sheet, reckon theyve spelt me wrong, everyone does"
          - "That would stop it matching. Have you queried it any other way?"
          - "society's web form just auto closes without an episode number. and my ex publisher says not their problem since the deal ended"
          - "Then the production company is the right door to knock on."
          - "its probably 11 quid but its MY 11 quid"
  - resume: "lets get back to the song about dad"
    next: ["6/8"]
    dead_ends: ["key change", "spoken"]
    stale: []
    chats:
      - date: "2026-02-08T01:15:00"
        turns:
          - "stuck on the bridge of Harbour Lights Out, the one about my old man. verses and chorus are done, middle just sits there"
          - "What have you tried in that section?"
          - "key change, pure eurovision, no. a spoken bit, made me want to leave the country"
          - "Perhaps the contrast could come from the rhythm."
          - "he did used to waltz mum round the kitchen"
          - "That's a lovely image to build on."
          - "right thats it, gonna demo those eight bars in 6/8 when im next at the piano"
          - "Record the way back into the chorus too."
  - resume: "wheels for the band, whats the latest"
    next: ["MOT history"]
    dead_ends: ["leasing", "estate"]
    stale: ["auction"]
    chats:
      - date: "2026-02-09T17:50:00"
        turns:
          - "we need to buy a van. four humans plus drums, 5k between us"
          - "Have you ruled anything out?"
          - "leasing, they saw our accounts and went quiet. and an estate wont take the bass cab, we measured"
          - "So a used crew van. Where will you look?"
          - "jonno wants to go to the auction on thurs so ill tag along"
          - "Allow for buyer's fees on top of any bid."
      - date: "2026-02-17T19:05:00"
        turns:
          - "skipped the auction in the end, jonno's uncle is selling his crew van for 4200"
          - "Handy. What do you know about its condition?"
          - "nothing, he says 'sound as a pound'. im running the reg through the MOT history before anyone shakes hands"
          - "Look for repeated corrosion advisories."
  - resume: "anything hanging over from the merch order?"
    next: []
    dead_ends: ["iron-on"]
    stale: ["Inkhouse"]
    chats:
      - date: "2026-02-04T15:35:00"
        turns:
          - "need 50 band tshirts for march, cheap as poss"
          - "Making them yourselves or having them printed?"
          - "did a test with iron-on transfers and the logo slid off in the wash so printed i guess"
          - "A single colour will keep the cost down."
          - "cool ill send the artwork to Inkhouse, they did the last lot"
      - date: "2026-02-19T13:00:00"
        turns:
          - "shirts are here from Inkhouse, paid, boxed, look ace. thats that one done"
          - "Excellent, hope they sell out."
