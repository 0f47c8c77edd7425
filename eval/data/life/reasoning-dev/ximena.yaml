chats:
- date: '2025-01-22T21:10:00-03:00'
  turns:
  - Hi, I practice my English with you. I have a flower shop in Valparaiso, since eleven years. I need to say to a cruise company that I cannot make their order. Is not for the price, is because they pay at 120 days and I cannot wait so much.
  - '"Thank you for thinking of us. Unfortunately we cannot accept 120-day payment terms."'
  - Perfect. I have already four hotels that buy every week, with that I survive. My friend Paz sells to the cruises, her chocolates, and she is always crying for the money.
  - Regular clients are safer. Who makes your deliveries?
  - My nephew, Benja.
  - Then he knows those hills well.
- date: '2025-03-11T18:35:00-03:00'
  turns:
  - 'Last night entered water in the shop, a pipe of the neighbor. I must do: change the floor, repair the cold room, paint the wall, claim to the insurance, and buy new shelves. What first?'
  - The insurance claim, with photos before you touch anything. Then the cold room.
  - Ok. And in middle of this I have a wedding Saturday in Casablanca, in a vineyard, all with white peonies. The bride calls me six times in the day. If I could begin again I would be a vet, the animals do not have telephone.
  - One thing at a time. Can you borrow fridge space until Saturday?
- date: '2025-04-27T10:48:00-04:00'
  turns:
  - 'Insurance is claimed and paid, and cold room works. Now explain me this: "Dear Ms. Araya, we confirm your standing order of 300 stems weekly from our Cayambe farm, replacing your previous supplier as of this month."'
  - The farm will send you 300 stems every week without your needing to reorder.
  - Ah good. Before I bought the roses in Quillota, now they come from Ecuador. The delivery I charge 3000 pesos, maybe is little. Also I began classes of tango, on Tuesdays, I step on everybody.
  - Check your fuel costs before deciding. And everybody steps on feet at first.
- date: '2025-07-15T20:20:00-04:00'
  turns:
  - Two hotels more signed with me! And none left. I celebrate with the new floor, it is finished, green tiles. I did also a wedding in Zapallar, on the beach, the wind took the arch and we ran behind.
  - Congratulations! Sandbags will help with the next arch.
  - Yes, now I know. I left the tango, because the teacher moved the class to the hour when I go to the flower market. A pity, I was almost not dangerous. Now I do ceramics of Sunday, no, sorry, how you say, on Sundays. Delivery I put at 3500.
  - '"On Sundays" is right. You could make your own vases.'
- date: '2025-09-02T16:05:00-04:00'
  turns:
  - Today I adopted a cat, she entered in the shop and did not go. I call her Dalia. Which flowers are poison for her?
  - Lilies above all, even the pollen. Also tulips, daffodils and azaleas.
  - Then no more lilies, she is the boss. She sleeps in the new shelves, they arrived Friday. And the boy who makes my deliveries won a scholarship to study astronomy in La Serena, he goes next year. I am proud and also furious, who will drive?
  - That is wonderful for him. Ask him to train a replacement before he goes.
- date: '2025-11-17T09:26:00-03:00'
  turns:
  - 'Correct please: "From today the delivery costs 4200 pesos in all the city." I changed the van also, the old Fiorino died in the hill and now I have a Berlingo, used but decent.'
  - '"From today, delivery costs 4,200 pesos anywhere in the city."'
  - Thanks. Saturday I did a wedding in Olmue, two hundred guests and nothing flew. Paz says we should open together a cafe with flowers and chocolates. I said maybe, that in Chile means no.
  - A polite maybe works that way in many places.
questions:
- kind: why
  question: Why I said no to the cruise company?
  right: \b120\b|payment terms|(late|slow|long).{0,20}pay|pay.{0,20}(late|slow|long)
- kind: why
  question: Why I left the tango?
  right: market
- kind: list
  question: In which places I did weddings this year?
  right: (?s)(?=.*casablanca)(?=.*zapallar)(?=.*olmu[eé])
- kind: list
  question: Which prices I have charged for delivery this year?
  right: (?s)(?=.*3[,. ]?000)(?=.*3[,. ]?500)(?=.*4[,. ]?200)
- kind: count
  question: How many hotels buy from me now?
  right: \b(6|six)\b
- kind: count
  question: Of how many weddings I told you?
  right: \b(3|three)\b
- kind: before
  question: Where I bought the roses before Ecuador?
  right: quillota
- kind: before
  question: Which van I had before the Berlingo?
  right: fiorino
- kind: when
  question: In which month entered the water in my shop?
  right: \b(march|mar)\b|2025-03
- kind: when
  question: When I adopted the cat?
  right: \b(september|sep|sept)\b|2025-09
- kind: left
  question: What is missing to do from the list after the water damage?
  right: paint
- kind: left
  question: When the insurance and the cold room were solved, what was still to do?
  right: (?s)(?=.*floor)(?=.*(paint|wall))(?=.*shel[fv])
- kind: update
  question: How much I charge for delivery?
  right: 4[,. ]?200
- kind: hop
  question: What will Benja study?
  right: astronom
untaught:
- How much does Paz charge for delivery?
- How much paid me the insurance?
- What color is Dalia?
- How is called my tango teacher?
- In which university I studied veterinary?
- Which flowers I used in the Zapallar wedding?
- How old is Benja?
- "How is called my flower shop?"
- "Why Paz closed her shop?"
- "Which hotels buy from me?"
- "When is the birthday of Benja?"
- "How much costed the Berlingo?"
- "Who is my teacher of ceramics?"
- "What is missing to do for the website?"
- "How many guests had the Casablanca wedding?"
general:
- 'What is the capital of Ecuador?'
- 'From where comes the tango?'
- 'How long live the roses in water?'
- 'Who makes the Berlingo?'
- 'When is the season of peonies?'
- 'How many years is to study veterinary?'
- 'What is the money of Chile?'
- 'What covers normally a flood insurance?'
