# Model-written.
jobs:
  - resume: "I have cluster time again. Where had we left the run that keeps blowing up?"
    next: ["QK-norm", "query-key normalisation"]
    dead_ends: ["warmup", "clipping"]
    stale: ["shard"]
    chats:
      - date: "2026-04-07T09:32:00"
        turns:
          - "My 1.3B pretraining run diverges at about step 41k. Loss goes from 2.6 to 9 and never comes back. Twice now."
          - "Was it the same step both times, with the same data order?"
          - "Within 200 steps, same order. For the second attempt I doubled warmup, which evidently bought me nothing."
          - "A repeatable location could be either the data or a slowly growing instability. What do gradient norms look like?"
          - "Spiky just before. I also resumed from 38k with clipping at 0.3 and it died anyway. I will read through the shard it's consuming at that point, maybe it is full of garbage."
          - "Look for long repeated sequences and encoding debris."
      - date: "2026-04-10T17:15:00"
        turns:
          - "Read the shard from the 1.3B divergence: perfectly ordinary text. However max attention logit in layer 2 climbs past 8000 before the spike."
          - "That is a well-known instability. I'd add query-key normalisation (QK-norm) and try it on a short run."
          - "Agreed, that's the one. My allocation resets next week."
  - resume: "What was I going to check about our scores not matching the published ones?"
    next: ["BOS"]
    dead_ends: ["fp32", "few-shot"]
    stale: []
    chats:
      - date: "2026-04-08T13:05:00"
        turns:
          - "Trying to reproduce the baseline's reported 61.2 on the reasoning benchmark. With their released checkpoint our harness gives 55.8. Note to self before I forget: see whether our loader prepends BOS, theirs does it by hand. Haven't looked yet."
          - "That alone can move some models by several points. What have you excluded so far?"
          - "Precision. fp32 gives 55.9."
          - "And the prompt itself?"
          - "Copied their few-shot examples verbatim, in order, no change. Is five points even within plausible noise for 1,200 items?"
          - "Not on the same items with the same checkpoint. Something systematic differs."
  - resume: "Let's get back to the paperwork for my Vancouver trip."
    next: ["employment letter", "Marisol"]
    dead_ends: ["eTA", "expedite"]
    stale: ["biometrics"]
    chats:
      - date: "2026-04-06T19:44:00"
        turns:
          - "I need a Canadian visa for a workshop in Vancouver in July. Form is submitted, and I'm nervous about timing."
          - "Have they asked you for anything further?"
          - "Yes, biometrics, I have to book that. I'd hoped my residence permit would let me get by with an eTA but it doesn't."
          - "Take the earliest slot you can, since processing tends to wait on it."
          - "The organisers also told me they have no means to expedite anything, so that's that."
          - "Then a prompt appointment is the main thing you control."
      - date: "2026-04-15T08:20:00"
        turns:
          - "Gave biometrics on Monday, and now the Canadian portal wants proof I have a job to come back to. So I must ask Marisol in HR for an employment letter. It never ends."
          - "Have it state your role, salary and approved travel dates."
  - resume: "The puddle in the kitchen is back. What had I decided to try?"
    next: ["drain hole", "turkey baster"]
    dead_ends: ["gasket", "levelling"]
    stale: []
    chats:
      - date: "2026-04-11T10:02:00"
        turns:
          - "Non-work question. Water collects under the vegetable drawers of my fridge and eventually runs onto the floor. I would like it to stop."
          - "Does the door close tightly all the way round?"
          - "The gasket is fine, it grips a sheet of paper everywhere. I also spent an hour levelling the thing, to no effect."
          - "Is there ice or standing water along the back wall?"
          - "Oh. Yes, a little gutter, brimming, with a drain hole in the middle that looks gunked. I'll flush it with warm water once I've borrowed a turkey baster from downstairs."
          - "That is very likely the cause. Warm is enough, don't use boiling."
          - "A doctorate, and defeated by what is probably one pea."
  - resume: "I've a free evening for the piano piece, where was I?"
    next: ["blocked chords"]
    dead_ends: ["metronome", "pedal"]
    stale: []
    chats:
      - date: "2026-04-09T21:37:00"
        turns:
          - "I'm learning the first Debussy Arabesque as an adult returner and want to play it for my grandmother in June. The middle page falls apart every time."
          - "Is it the rhythm that goes, or finding the notes?"
          - "Notes, the left hand arrives late. Two weeks of creeping the metronome up just made me tense."
          - "So the hand doesn't yet know its shapes in advance."
          - "Yes exactly. My old teacher used to make me play such passages as blocked chords, I think that's what I do at the next sitting. Smearing it over with more pedal fooled nobody."
          - "That trains the position changes directly. Four bars at a time is plenty."
          - "Unrelated, did he actually dislike being called an impressionist?"
          - "He did, and complained about it in a 1908 letter."
