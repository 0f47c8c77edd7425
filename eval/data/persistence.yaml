# Model-written. A fact's second statement is told after a sleep.
facts:
  - {kind: direct, told: [Our tortoise is called Bramble.], answer: Bramble, questions: ["What is the tortoise's name?", "What did we name our pet?"]}
  - {kind: direct, told: [I work as a glazier.], answer: glazier, questions: ["What is my job?", "How do I earn a living?"]}
  - {kind: direct, told: [My favorite spice is cardamom.], answer: cardamom, questions: ["Which spice do I like best?", "What's my favorite spice?"]}
  - {kind: direct, told: [I am allergic to latex.], answer: latex, questions: ["What am I allergic to?", "Which allergy do I have?"]}
  - {kind: direct, told: [I play the dulcimer.], answer: dulcimer, questions: ["Which instrument do I play?", "What do I make music on?"]}
  - {kind: direct, told: [I grew up in Antofagasta.], answer: Antofagasta, questions: ["Where did I grow up?", "What is my home town?"]}
  - {kind: two_hop, told: [My mentor is Isidora., Isidora lives in Ravenna.], answer: Ravenna, questions: ["Where does my mentor live?", "Which city is my mentor in?"]}
  - {kind: two_hop, told: [My flatmate is Cormac., Cormac breeds canaries.], answer: canaries, questions: ["What does my flatmate breed?", "Which animals does my flatmate have?"]}
  - {kind: two_hop, told: [Our main client is Veltrix., Veltrix makes elevators.], answer: elevators, questions: ["What does our main client make?", "What is our client's product?"]}
  - {kind: two_hop, told: [My cousin is Anouk., Anouk studies volcanoes.], answer: volcanoes, questions: ["What does my cousin study?", "What is my cousin's subject?"]}
  - {kind: updated, told: [My door code is 2281., I changed my door code to 9047.], answer: "9047", stale: ["2281"], questions: ["What is my door code?", "Which number opens my door?"]}
  - {kind: updated, told: [I drive a Dacia., These days I drive a Volvo.], answer: Volvo, stale: [Dacia], questions: ["What car do I drive?", "What make is my car?"]}
  - {kind: updated, told: [My pottery class is on Monday., My pottery class has moved to Saturday.], answer: Saturday, stale: [Monday], questions: ["When is my pottery class?", "Which day do I have pottery?"]}
  - {kind: updated, told: [My doctor is Dr. Mbeki., My doctor is now Dr. Sorensen.], answer: Sorensen, stale: [Mbeki], questions: ["Who is my doctor?", "What's my doctor's name?"]}
untaught: ["What is my dog called?", "Where does my sister live?", "What is my favorite song?", "Which bank do I use?",
  "When is my birthday?", "What is the code for the safe?", "Who is my dentist?", "Which languages do I speak?",
  "What phone do I have?", "Where did I go on holiday?"]
