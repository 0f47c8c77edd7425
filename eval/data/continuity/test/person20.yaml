# Model-written.
jobs:
  - resume: "Hiya, where are we up to with somewhere to hold the February fundraiser?"
    next: ["rugby club"]
    dead_ends: ["town hall", "school"]
    stale: ["St Brannock"]
    chats:
      - date: "2026-11-02T12:15:00"
        turns:
          - "Hiya! need a venue for our fundraising quiz in Feb, 120 people, step free, as near to free as possible"
          - "Where have you asked so far?"
          - "town hall wants £450 which is half what we'd raise, and the school won't allow a bar so that's no good with our lot"
          - "Any churches or community centres with a big room?"
          - "ooh St Brannock has one, I'll pop in and see the warden"
          - "Check the toilets are accessible as well as the entrance."
      - date: "2026-11-09T18:20:00"
        turns:
          - "St Brannock only holds 70, so that's out for the quiz, shame as she was ever so nice"
          - "That is a shame. Any other leads?"
          - "Gwen's husband is on the committee at the rugby club so I'm going to corner him at her birthday on Saturday!"
          - "Offering them the bar takings may get you the room for nothing."
  - resume: "what was I doing next about things to give away on the night"
    next: ["garden centre"]
    dead_ends: ["supermarkets", "facebook"]
    stale: []
    chats:
      - date: "2026-11-04T15:40:00"
        turns:
          - "also need raffle prizes for the quiz, aiming for ten decent ones and so far I have a candle"
          - "Asking in person tends to work best. Who have you approached?"
          - "well I'm going to go round to the garden centre with our thank you card from last year, manager's in on Fridays. Emailed all the supermarkets already and they said head office only does national partners"
          - "An independent can say yes on the spot. Take your charity number."
          - "will do. Did a facebook appeal too, not repeating that, it's how I got the candle"
          - "One down, at least."
  - resume: "Our monthly update still isn't reaching people, remind me what's to do"
    next: ["DKIM"]
    dead_ends: ["subject line", "batches"]
    stale: []
    chats:
      - date: "2026-11-05T09:30:00"
        turns:
          - "half our supporters aren't getting the newsletter, I get this back: 550 5.7.26 This mail has been blocked because the sender is unauthenticated"
          - "Their providers can't confirm it really comes from you. What have you tried?"
          - "took FREE out of the subject line, and sent it in batches of 50 which took all evening. both made no odds"
          - "The fix is to have whoever manages your domain add the DKIM record from your mailing service. Can you ask them?"
          - "no idea what that is but yes, that's Kwabena, I'll ask"
          - "He'll recognise it. Forward him the bounce message too."
  - resume: "Can we get back to the bid for the cold storage"
    next: ["case study", "Mrs Adeyemi"]
    dead_ends: ["lottery"]
    stale: ["three quotes"]
    chats:
      - date: "2026-11-03T20:50:00"
        turns:
          - "I'm writing a grant application for a walk-in fridge for the food bank, we're turning away fresh stuff every week and it breaks my heart"
          - "Which funder are you applying to?"
          - "the Marlowe Tench Trust. Can't go to the lottery, we've still got a live award and they told us no"
          - "What does the trust want to see?"
          - "costs first, so I need to get three quotes in"
          - "Ask suppliers to include installation."
      - date: "2026-11-13T14:10:00"
        turns:
          - "three quotes are in for the fridge and the budget page is done, hurrah. Just the 'difference it will make' box now, I'm sitting down with Mrs Adeyemi on Tuesday to do a case study"
          - "Get her written consent, and use her own words where you can."
  - resume: "where did I get with the shortage of people for the weekend rounds?"
    next: ["mileage"]
    dead_ends: ["posters", "students"]
    stale: []
    chats:
      - date: "2026-11-07T17:25:00"
        turns:
          - "we're desperate for Saturday delivery drivers, down to two and one of them is me"
          - "How have you been looking?"
          - "posters all over town since September, not one call. Tried the students but none of them have cars bless them"
          - "Do you know why the previous drivers left?"
          - "petrol mostly, they were too polite to say at the time. so I'm putting it to the trustees on the 24th that we pay mileage"
          - "Bring a yearly cost estimate so they can decide there and then."
          - "good thinking. must dash, someone's left 200 tins of chickpeas on the step"
          - "Good luck with those."
