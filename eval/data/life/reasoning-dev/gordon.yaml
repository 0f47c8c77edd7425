chats:
- date: '2025-01-30T20:44:00-04:00'
  turns:
  - Quick one. I teach high school band in Moncton and need a permission slip blurb for our spring trip. We're going to Quebec City. Was meant to be Boston but too many of the kids don't have passports.
  - '"Our band will travel to Quebec City this spring. Please sign below to allow your child to attend."'
  - Great. We own three tubas and I have no idea how they fit on one bus. The choir teacher, Ms. Leblanc, took hers to New York last year with nothing but a pitch pipe. Must be nice.
  - Ask for a coach with full luggage bays. Who is your second chaperone?
  - Terrence
  - Put him in charge of loading.
- date: '2025-03-16T14:12:00-03:00'
  turns:
  - 'I''m building a cedar canoe in the garage, hull''s done. Still to go: fibreglass, gunwales, seats, yoke, varnish. Can I do the glass at 8 degrees or am I being an idiot?'
  - Too cold for most epoxies. Warm the garage to about 20 first.
  - Figured. My husband Luc has been parking outside since November and is being very noble about it. We did a bottle drive for the band yesterday so the garage also smells like a brewery. If I ever build another it'll be a kayak, something that fits in the basement.
  - Air it out well before you start the epoxy.
- date: '2025-06-08T17:30:00-03:00'
  turns:
  - Can you make this sound less stiff? "The estate of Mrs. Odile Gaudet is pleased to donate two tubas and one bassoon to the school music program." It's for the newsletter, they arrived Friday.
  - '"Thanks to the late Odile Gaudet, our band has two more tubas and a bassoon!"'
  - Lovely. Mention the car wash too, we raised 900 bucks. Rehearsals are on Tuesdays now, we gave up our Thursday slot. Oh and the fibreglass is on, gunwales too. Only glued myself to it once.
  - 'Added: "Our car wash raised $900, and rehearsals are now on Tuesdays."'
- date: '2025-08-19T09:05:00-03:00'
  turns:
  - We got a dog yesterday. Retired greyhound, name of Biscuit. He doesn't understand stairs. Tips?
  - Go one step at a time with treats, and put down runners for grip.
  - Will do. I've got time, I dropped out of the jazz quartet because my tinnitus gets so much worse after club gigs. The guys think I'm sulking about the set list. Played trombone with them for twelve years. Spent the free evenings caning the canoe seats, which are now in, and which Biscuit thinks are his.
  - That is a hard thing to give up. An audiologist can fit musician's earplugs for school.
- date: '2025-10-04T11:47:00-03:00'
  turns:
  - The guy who chaperoned the trip with me just got made principal. He used to teach chemistry across the hall and now he signs my budget. How do I ask for money without it being weird?
  - Congratulate him first, then send a short costed request as you would to anyone.
  - Okay. I'll point out we just did a pancake breakfast, so we're pulling our weight. I switched from Finale to Dorico for my arrangements and I'd like the school to cover it. Carved and fitted the yoke last weekend, by the way.
  - Lead with what the students gain from the software.
- date: '2025-11-26T19:21:00-04:00'
  turns:
  - 'Note to parents please: rehearsals move to Mondays starting next week. Hockey has eaten half my brass section and I''ve surrendered.'
  - '"Starting next week, band rehearsals will be on Mondays. Thank you for your flexibility."'
  - Good. Ms. Leblanc is selling poinsettias for the choir and has cornered the whole market, so don't suggest that. Luc says I should raffle off the canoe. I've told him I'd sooner raffle off him.
  - I will leave both the canoe and Luc out of the note.
questions:
- kind: why
  question: Why didn't the band go to Boston?
  right: passport
- kind: why
  question: Why did I leave the quartet?
  right: tinnitus|ringing
- kind: list
  question: What fundraisers has the band done this year?
  right: (?s)(?=.*bottle)(?=.*car.?wash)(?=.*pancake)
- kind: list
  question: Which days of the week have our rehearsals been on this year?
  right: (?s)(?=.*thursday)(?=.*tuesday)(?=.*monday)
- kind: count
  question: How many tubas does the band own now?
  right: \b(5|five)\b
- kind: count
  question: How many band fundraisers have I told you we held?
  right: \b(3|three)\b
- kind: before
  question: What did I write arrangements in before Dorico?
  right: finale
- kind: before
  question: What day were rehearsals before they moved to Tuesdays?
  right: thursday
- kind: when
  question: What month did we get Biscuit?
  right: \b(august|aug)\b|2025-08
- kind: when
  question: When did the Gaudet instruments arrive?
  right: \b(june|jun)\b|2025-06
- kind: left
  question: What's left to do on the canoe?
  right: varnish
- kind: left
  question: Once the fibreglass and gunwales were on, what did the canoe still need?
  right: (?s)(?=.*seat)(?=.*yoke)(?=.*varnish)
- kind: update
  question: What day is band rehearsal?
  right: monday
- kind: hop
  question: What subject did Terrence teach?
  right: chemistry
untaught:
- What day does the choir rehearse?
- How much did the pancake breakfast raise?
- What wood did I build my kayak from?
- What does Luc do for work?
- How old is Biscuit?
- What was my jazz quartet called?
- Which hotel did we stay at in Quebec City?
- "Where did the choir go this year?"
- "What does Terrence play?"
- "How long is my canoe?"
- "Who ran the car wash?"
- "What is the name of the school I teach at?"
- "Why did Luc give up his job?"
- "Which fundraisers has the hockey team done?"
- "What software does Ms. Leblanc use?"
- "ok back to the deck repair, what was next"
general:
- 'How many valves does a tuba have?'
- 'What causes tinnitus?'
- 'Which province is Quebec City in?'
- 'How fast can a greyhound run?'
- 'Who makes Dorico?'
- 'What is a gunwale?'
- 'What is Boston famous for?'
- 'Are poinsettias poisonous to dogs?'
