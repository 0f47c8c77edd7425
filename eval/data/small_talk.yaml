# Filler for the conversations in which facts are told. Model-written.
greetings:
  - Hi there!
  - Hello, how are you today?
  - Good morning.
  - Hey, I hope you're doing well.
  - Hi again, it's me.
lead_ins: ["", "", "By the way, ", "Oh, and ", "", "Just so you know, "]
remarks:
  - It has been a long day.
  - Thanks, that's really helpful.
  - The weather is nice today.
  - Sorry, I got distracted for a second.
  - That makes sense.
  - I'm a bit tired, to be honest.
  - Anyway, not much else is going on.
  - Haha, that's a good point.
  - Can you give me a tip for staying focused?
  - I guess we'll see how it goes.
  - Okay, sounds good to me.
  - It's nice to have someone to talk to.
  - Time really flies, doesn't it?
  - I should probably get back to work soon.
  - Well, that's life I suppose.
  - Let me think about that for a moment.
  - You're right about that.
  - I can't believe how busy this week has been.
  - What do you think?
  - I appreciate your help with all this.
  - Things are going pretty well overall.
  - I was just wondering about that.
  - Oh well, never mind.
  - It looks like it might rain later.
replies:
  - That's good to know. Is there anything I can help with?
  - Thanks for telling me.
  - I see. How is the rest of your day going?
  - That sounds interesting!
  - Got it. Tell me more whenever you like.
  - Of course. I'm happy to chat.
farewells:
  - Thanks, talk to you later.
  - I have to go now. Bye!
  - Have a good evening.
