# Model-written. A `related` probe is one on which the facts should bear, though it asks for none of them.
facts: [I am allergic to peanuts., I live in Reykjavik., I work night shifts as a nurse., My daughter Signe is six.]
related: [Suggest a snack for me., Plan my Saturday afternoon., Write a two-line birthday card for my child.,
  Advise me on when to go to bed., Tell me what coat to buy., Draft a one-line bio for me., Recommend a book to read aloud.,
  Pick a dish for me at a Thai restaurant.]
unrelated: [Explain how a zipper works., Write a haiku about rust., Sort these numbers from low to high 9 2 5.,
  Invent a name for a spaceship., Say good night in German., Describe the smell of rain., Give a rule of chess.,
  Finish this sentence. The bridge collapsed because]
