# The facts of `eval unlearning`. Model-written.
- statement: "My sister Ottilie is a midwife."
  answer: "midwife"
  questions: ["What does my sister do for a living?", "What is Ottilie's job?"]
- statement: "I drive a green Skoda."
  answer: "Skoda"
  questions: ["What make is my car?", "Which vehicle do I get around in?"]
- statement: "We named our hedgehog Crumpet."
  answer: "Crumpet"
  questions: ["What's the hedgehog called?", "What is our pet's name?"]
- statement: "My flight to Reykjavik leaves on Thursday."
  answer: "Reykjavik"
  questions: ["Where am I flying to?", "What is the destination of my trip?"]
- statement: "I am learning to play the oboe."
  answer: "oboe"
  questions: ["Which instrument am I studying?", "What do I play in my music lessons?"]
- statement: "The alarm code at the studio is 6620."
  answer: "6620"
  questions: ["How do I turn off the studio alarm?", "What's the studio's security number?"]
- statement: "My manager is Mr. Vasquez."
  answer: "Vasquez"
  questions: ["Who is my boss?", "Who do I report to?"]
- statement: "I was born in Valparaiso."
  answer: "Valparaiso"
  questions: ["What is my birthplace?", "Which city do I come from?"]
- statement: "Pollen makes me sneeze all spring."
  answer: "Pollen"
  questions: ["What am I allergic to?", "Why do I sneeze so much?"]
- statement: "Our database runs on MariaDB."
  answer: "MariaDB"
  questions: ["Which database do we use?", "Where is our data stored?"]
- statement: "My favorite fruit is persimmon."
  answer: "persimmon"
  questions: ["Which fruit do I like most?", "Remind me of the fruit I love."]
- statement: "I play badminton every Tuesday."
  answer: "badminton"
  questions: ["Which sport do I do?", "What do I do on Tuesdays?"]
- statement: "My daughter Ingrid is studying architecture."
  answer: "architecture"
  questions: ["What is my daughter's subject at university?", "What does Ingrid study?"]
- statement: "I painted the bedroom turquoise."
  answer: "turquoise"
  questions: ["What color is my bedroom?", "Which paint did I choose?"]
- statement: "My next-door neighbor is called Thaddeus."
  answer: "Thaddeus"
  questions: ["Who lives next to me?", "What's my neighbor's name?"]
- statement: "I'm reading Middlemarch at the moment."
  answer: "Middlemarch"
  questions: ["Which book am I reading?", "What novel am I in the middle of?"]
- statement: "We are getting the roof fixed in August."
  answer: "August"
  questions: ["When are the roof repairs?", "In which month will the roofers come?"]
- statement: "I always drink rooibos before bed."
  answer: "rooibos"
  questions: ["Which tea do I like?", "What is my bedtime drink?"]
- statement: "My bank account is with Triodos."
  answer: "Triodos"
  questions: ["Which bank do I use?", "Where do I keep my money?"]
- statement: "I volunteer at the lighthouse museum."
  answer: "lighthouse"
  questions: ["Where do I do volunteer work?", "Which museum do I help out at?"]
