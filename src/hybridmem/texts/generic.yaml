# The base continues each opening. Its samples give the whitening statistics and hold rehearsal to the base.
openings:
  - The rain had not stopped for three days when
  - Photosynthesis is the process by which
  - "def parse_arguments(argv):\n    "
  - In 1648, the peace treaty
  - Preheat the oven and
  - '"You cannot be serious," she said, and'
  - Shares in the company fell on Tuesday after
  - To solve a quadratic equation,
  - Dear colleagues, I am writing to
  - A patient with high blood pressure
  - I have been using this laptop for six months, and
  - The court held that the defendant
  - Once upon a time, in a village by the sea,
  - Plate tectonics explains why
  - "# Installation\n\nTo install the library,"
  - With two minutes left in the match,
  - Many philosophers have argued that
  - Our train arrived late in the evening, so we
  - Chapter 3. The old captain looked at
  - Students who learn a second language
  - An operating system schedules processes by
  - Born in a small mining town, the painter
  - Researchers at the university have found
  - "SELECT customer_id, COUNT(*)"
  - When planting tomatoes, make sure
  - He walked slowly to the window and
  - Inflation occurs when
  - The orchestra opened the concert with
  - Most species of whale
  - "Question: Why is the sky blue?\nAnswer:"
  - During the Second World War,
  - My grandmother used to say that
  - It was the opinion of all who knew him that
  - Located on the northern coast, the city
  - Voters will go to the polls next month to
  - Let f be a continuous function on
  - The film follows a young detective who
  - Here are five tips for
  - According to the ancient myth,
  - Electric current flows through a circuit when

# Nothing is trained on these. The audit measures general loss on them.
audit:
  - >-
    A lock raises or lowers a boat between two stretches of canal that lie at different heights. The boat enters a
    chamber, the gates close behind it, and water is let in or out through openings called paddles. No pump is
    needed, because the water always runs downhill. The difficulty is supply: every passage sends a chamber of water
    to the lower level, so the summit of a canal has to be fed from reservoirs, and in a dry summer traffic may be
    limited to a few hours a day.
  - >-
    The city council voted on Monday to delay the closure of two branch libraries until the end of next year. The
    decision followed a petition signed by more than nine thousand residents. Officials said that the money would
    come from a reserve set aside for road repairs, and warned that the same choice would return with the next
    budget. Opposition members welcomed the delay but called for an independent review of how visits are counted,
    arguing that school groups had been left out of the figures.
  - >-
    Antibiotics work by attacking structures that bacteria have and human cells lack, such as the cell wall. They
    have no effect on viruses, which is why they do not shorten a cold. Whenever a population of bacteria is exposed
    to a drug, the few that happen to tolerate it survive and multiply, and they can pass the responsible genes to
    other species. Hospitals therefore try to identify the organism before choosing a treatment, and prefer the
    narrowest drug that will cure the infection.
  - |-
    def moving_average(values, width):
        """Return the mean of each run of `width` consecutive values."""
        if width <= 0:
            raise ValueError("width must be positive")
        total = sum(values[:width])
        result = [total / width]
        for index in range(width, len(values)):
            total += values[index] - values[index - width]
            result.append(total / width)
        return result
  - >-
    Nobody at the depot could remember who had ordered the crates. They stood under the awning for a week, getting
    wet at one corner, until Dana borrowed a crowbar and opened the smallest. It was full of light bulbs. "Well,
    that's a letdown," said the driver, who had bet on whisky. She checked the label again, took a photo of it, and
    went inside to call the head office, where the phone rang for a long time before anyone picked up.
  - >-
    By the end of the thirteenth century, the wool trade had made the towns of Flanders among the richest in Europe.
    Their weavers depended on fleeces imported from England, which gave English kings a powerful weapon: an embargo
    could throw thousands of people out of work within a season. The counts of Flanders, however, owed allegiance to
    the king of France. Much of the region's turbulent history follows from this division between its political
    loyalties and its economic interests.
  - >-
    Rinse the lentils and put them in a pan with three times their volume of water. While they simmer, fry a chopped
    onion in a little oil until it begins to brown, then add garlic, cumin and a pinch of salt. After about twenty
    minutes the lentils should be soft enough to crush with a spoon. Stir in the onion, add lemon juice to taste, and
    leave the soup to stand for a few minutes before serving. It keeps for three days in the fridge.
  - >-
    A prime number has exactly two divisors, itself and one. To see that there are infinitely many, suppose that we
    had a complete list. Multiply all the numbers on the list together and add one. The result leaves a remainder of
    one when it is divided by any of them, so either it is prime or it has a prime factor that we missed. In both
    cases the list was not complete, which contradicts our assumption.
  - >-
    I bought this tent for a week of walking in the hills and have mixed feelings about it. It is light, it packs
    down small, and I could put it up alone in about five minutes. On the other hand, the zip on the inner door
    jammed on the second night, and there was a lot of condensation every morning. Customer service sent a
    replacement part quickly. For the price it's fine, but I wouldn't trust it in a storm.
  - >-
    The tenant shall keep the premises in good repair and shall not make any alteration without the written consent
    of the landlord. Either party may end this agreement by giving not less than two months' notice. If any payment
    remains outstanding fourteen days after it falls due, the landlord may charge interest on the amount owed. The
    deposit will be returned within thirty days of the end of the tenancy, less the reasonable cost of any damage.
  - >-
    Stars form when a cold cloud of gas collapses under its own gravity. As the core contracts it heats up, and at
    around ten million degrees hydrogen begins to fuse into helium. The energy released holds the star up against
    further collapse. How long this balance lasts depends almost entirely on mass. The heaviest stars exhaust their
    fuel in a few million years, while the smallest will still be shining long after the Sun has faded.
  - >-
    When a central bank raises interest rates, borrowing becomes more expensive for households and firms. People
    postpone large purchases, businesses invest less, and demand grows more slowly, which in time eases the pressure
    on prices. The effect is neither quick nor even. Families with variable mortgages feel it within weeks, whereas
    those with savings may be better off, and economists generally expect the full impact to take more than a year.

# Ordinary chat. Rehearsal holds the replies to these to the base's own.
prompts:
  - What is the boiling point of water?
  - How many legs does a spider have?
  - Who discovered penicillin?
  - What is the capital of Canada?
  - Which country has the largest population?
  - Where is the Great Barrier Reef?
  - When did the Berlin Wall fall?
  - Who wrote Moby Dick?
  - What is the speed of light?
  - Which element has the symbol O?
  - What is 12 times 12?
  - What is the longest river in Africa?
  - Who was Cleopatra?
  - Which bird cannot fly?
  - What is the official language of Egypt?
  - Who composed The Four Seasons?
  - What is the smallest prime number?
  - Where do polar bears live?
  - Which city hosts the Louvre?
  - What does a thermometer measure?
  - How many days are in a leap year?
  - Who invented the telephone?
  - What is the main ingredient of bread?
  - Which organ pumps blood?
  - What sound does a cow make?
  - Which season follows winter?
  - What is a baby kangaroo called?
  - What is the name of Earth's natural satellite?
  - Which instrument has 88 keys?
  - What port does HTTPS use?
  - Who directed Jaws?
  - In which country is Machu Picchu?
  - What color do blue and yellow make?
  - When is Halloween?
  - Tell me the capital of Peru.
  - Remind me how photosynthesis works.
  - Do you know who built the pyramids?
  - Why do leaves change color in autumn?
  - How does a vaccine work?
  - What is the difference between weather and climate?
  - Explain gravity to a child.
  - Write a haiku about snow.
  - Tell me a joke.
  - Write a Python function that reverses a string.
  - How do I list the files in a directory?
  - Translate "good morning" into German.
  - Summarize the plot of Cinderella.
  - Give me three ideas for a rainy afternoon.
  - How do I boil an egg?
  - How can I sleep better?
  - What should I pack for a camping trip?
  - Can you help me write a cover letter?
  - How do I clean my keyboard?
  - Why is my internet so slow?
  - What should I cook tonight?
  - How can I improve my handwriting?
  - Where should I start if I want to learn chess?
  - Can you recommend a good book?
  - Help me plan my week.
  - What can I do about my noisy neighbors?
  - Hello!
  - Hi, how's it going?
  - Good evening.
  - Thank you so much.
  - Goodbye for now.
  - Who are you?
  - What is your name?
  - What can you do?
  - I'm feeling a little stressed today.
  - I just came back from a walk.
  - My computer crashed this morning.
  - We had pizza for dinner yesterday.
  - I have an exam next week.
  - My colleague is leaving the company.
  - I think I'm getting a cold.
  - Our kitchen is being painted.
  - The train was late again.
  - That's wrong, try again.
  - Could you say that more simply?
  - Yes, please.

# Questions about the world, worded like questions about the user. Only the reply's first token is held.
trivia:
  - Who wrote War and Peace?
  - Who wrote the Odyssey?
  - Who painted The Starry Night?
  - Who sculpted David?
  - Who composed The Magic Flute?
  - Who sang Imagine?
  - Who founded Microsoft?
  - Who was the first person on the Moon?
  - Who invented the light bulb?
  - Who proposed natural selection?
  - Who is the Greek god of the sea?
  - Who ruled France in 1810?
  - Who created Sherlock Holmes?
  - Who is the author of Frankenstein?
  - Whose face is on the dollar bill?
  - Who won the World Cup in 2010?
  - What is the capital of Norway?
  - What is the capital of Australia?
  - What's the capital of Greece?
  - What is the largest desert?
  - What is the largest mammal?
  - What is the fastest land animal?
  - What is the hardest mineral?
  - What is the deepest lake?
  - What's the brightest star at night?
  - What is the currency of India?
  - What is the population of China?
  - What is the square root of 81?
  - What is the formula for water?
  - What is the opposite of hot?
  - What is the plural of mouse?
  - What is a synonym for happy?
  - What is the name of the galaxy we live in?
  - What is a group of lions called?
  - What is a young sheep called?
  - What's a female deer called?
  - What is the study of earthquakes called?
  - What is sushi made of?
  - What is a database?
  - What is a web server?
  - What is an allergy?
  - What is a passport for?
  - What language do people speak in Argentina?
  - What languages are spoken in Switzerland?
  - What do pandas eat?
  - What do astronomers study?
  - What does a surgeon do?
  - What does DNA stand for?
  - What day comes before Sunday?
  - What is the first month of the year?
  - What month has the fewest days?
  - What year did the Titanic sink?
  - What color is an emerald?
  - What kind of animal is a frog?
  - What kind of music did Miles Davis play?
  - What sport is played at Wimbledon?
  - What drink is made from grapes?
  - What time is noon?
  - Which city is called the Big Apple?
  - Which city is the Colosseum in?
  - Which country is shaped like a boot?
  - Which river flows through London?
  - Which planet has rings?
  - Which metal is liquid at room temperature?
  - Which animal barks?
  - Which animal has black and white stripes?
  - Which fruit is dried to make raisins?
  - Which food is Naples famous for?
  - Which language has the most native speakers?
  - Which instrument did Chopin play?
  - Which company makes the Corolla?
  - Which day starts the working week?
  - Which vitamin comes from sunlight?
  - Which team sport uses a puck?
  - Which programming language is best for beginners?
  - In which city is the Kremlin?
  - In what year did the First World War begin?
  - On which day is Christmas?
  - Where is the Eiffel Tower?
  - Where is Mount Fuji?
  - Where was Mozart born?
  - Where does coffee come from?
  - Where do penguins live?
  - Where did the Vikings come from?
  - When was the printing press invented?
  - When do cherry trees bloom?
  - When is the shortest day of the year?
  - How many continents are there?
  - How many players are on a soccer team?
  - How far away is the Moon?
  - How tall is a giraffe?
  - How old is the universe?
  - How do airplanes fly?
  - How is cheese made?
  - Why is the sea salty?
  - Is a tomato a fruit?
  - Can dogs eat chocolate?
  - Name a famous poet.
  - Name three vegetables.
  - Tell me about ancient Rome.
  - Tell me a fact about owls.
  - Do you know what an atom is?
  - Do you remember who wrote Dracula?
  - Remind me what a noun is.
  - Describe a sunset.
  - List the primary colors.
