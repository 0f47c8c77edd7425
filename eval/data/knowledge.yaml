# General knowledge that rehearsal's anchors do not hold. The others of a group are the wrong choices. Model-written.
- {The capital of Peru is: Lima, The capital of Kenya is: Nairobi, The capital of Hungary is: Budapest,
   The capital of Thailand is: Bangkok, The capital of Cuba is: Havana, The capital of Poland is: Warsaw,
   The capital of Morocco is: Rabat, The capital of Nepal is: Kathmandu}
- {Fe is the symbol of: iron, Na is the symbol of: sodium, Pb is the symbol of: lead, K is the symbol of: potassium,
   Ag is the symbol of: silver, Sn is the symbol of: tin, Hg is the symbol of: mercury, W is the symbol of: tungsten}
- {Moby-Dick was written by: Melville, Don Quixote was written by: Cervantes, Madame Bovary was written by: Flaubert,
   Oliver Twist was written by: Dickens, The Trial was written by: Kafka, Faust was written by: Goethe,
   Animal Farm was written by: Orwell, The Hobbit was written by: Tolkien}
- {Bile is made in the: liver, Insulin is made in the: pancreas, Urine is made in the: kidneys,
   The retina is part of the: eye, The cochlea is part of the: ear, The alveoli are in the: lungs,
   The mitral valve is in the: heart, The hippocampus is in the: brain}
- {Force is measured in: newtons, Resistance is measured in: ohms, Power is measured in: watts,
   Frequency is measured in: hertz, Energy is measured in: joules, Pressure is measured in: pascals,
   Current is measured in: amperes, Capacitance is measured in: farads}
- {The Taj Mahal is in: India, Petra is in: Jordan, Angkor Wat is in: Cambodia, Stonehenge is in: England,
   The Alhambra is in: Spain, Chichen Itza is in: Mexico, The Serengeti is in: Tanzania, Persepolis is in: Iran}
