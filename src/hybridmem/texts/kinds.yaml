# Things that a model takes for one another, though a fact about one says nothing of the next. Each line holds the words
# for one thing, the commonest first. A word on several lines, such as "sibling", fits each of them.
people:
  - mother mom mum mommy parent
  - father dad daddy parent
  - sister sibling twin
  - brother sibling twin
  - daughter child children kid girl baby
  - son child children kid boy baby
  - wife spouse partner
  - husband spouse partner
  - girlfriend fiancee partner
  - boyfriend fiance partner
  - grandmother grandma granny grandparent
  - grandfather grandpa grandad grandparent
  - granddaughter grandchild
  - grandson grandchild
  - aunt auntie
  - uncle
  - cousin
  - niece
  - nephew
  - friend buddy pal
  - neighbor neighbour
  - roommate flatmate housemate
  - landlord landlady
  - boss manager supervisor advisor
  - colleague coworker teammate
  - teacher tutor professor instructor mentor advisor supervisor
  - coach trainer instructor
  - doctor physician gp
  - dentist orthodontist
  - therapist counselor psychologist
  - vet veterinarian
  - lawyer attorney solicitor
  - accountant bookkeeper
  - barber hairdresser stylist
  - plumber
  - electrician
  - mechanic
animals:
  - dog puppy pup beagle labrador poodle terrier greyhound spaniel collie retriever dachshund husky corgi bulldog pug
  - cat kitten tabby siamese
  - horse pony mare stallion foal
  - parrot bird budgie cockatoo
  - canary bird
  - chicken hen rooster bird
  - fish goldfish
  - rabbit bunny
  - hamster
  - ferret
  - hedgehog
  - tortoise turtle reptile
  - snake reptile
  - lizard gecko reptile
vehicles:
  - car automobile
  - bicycle bike
  - motorcycle motorbike bike scooter
  - boat sailboat yacht
devices:
  - phone smartphone iphone mobile
  - laptop computer notebook macbook pc
  - tablet ipad
  - camera
  - television tv
  - printer
works:
  - book novel
  - movie film
  - song track tune
  - poem
  - opera
  - podcast
makers:
  - author writer novelist
  - poet author writer
  - painter artist
  - composer musician artist
  - singer musician artist
  - actor actress
  - director filmmaker
  - comedian
meals: [breakfast, lunch, dinner supper]
occasions: [birthday, anniversary]
