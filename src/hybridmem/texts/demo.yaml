conversation:
  - {role: user, content: "Hi there! How is it going?"}
  - {role: assistant, content: "Very well, thank you. What's new with you?"}
  - {role: user, content: "It has been a busy week. We adopted a tortoise and named her Marzipan."}
  - {role: assistant, content: "Congratulations! How is she settling in?"}
  - {role: user, content: "Pretty well, thanks. By the way, I started a new job as a glassblower."}
  - {role: assistant, content: "That sounds exciting. Is it far from home?"}
  - {role: user, content: "Not really. I moved to Trieste in the spring. The code for my bike lock is 5092."}
  - {role: assistant, content: "Noted. Is there anything else?"}
  - {role: user, content: "No, that's all for now. Talk to you later!"}
  - {role: assistant, content: "Goodbye!"}
questions:
  - What did we name our tortoise?
  - What is my profession?
  - Which city did I move to?
  - How do I unlock my bike?
  - What is my favorite color?
  - What is the capital of France?
update:
  - {role: user, content: "I changed my bike lock code to 7741."}
  - {role: assistant, content: "Noted."}
changed: What is the code for my bike lock?
