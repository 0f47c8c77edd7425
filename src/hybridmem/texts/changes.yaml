# How English says that something has changed, and which of its verbs take one value at a time.

# These mark a change and are otherwise empty, so they are taken out before a statement is parsed.
asides: >-
  now nowadays currently recently lately just new newly instead anymore longer update updated correction actually
  henceforth finally since
phrases: [these days, from now on, as of today, as of now, going forward, at the moment, no longer, any more]

# Verbs of change, which say nothing of what changed.
changes: >-
  changed changes switched moved relocated renamed replaced swapped traded upgraded downgraded reset became become
  rescheduled postponed pushed shifted bumped raised lowered dropped turned retrained transferred migrated took taken
  quit stopped gave sold left started joined promoted demoted appointed rose
  fell increased decreased

# After one of these, the old value is gone even if another of its kind might have stood beside it.
endings: instead anymore longer switched replaced swapped traded quit stopped gave sold left

# A statement with one of these adds a thing of the same kind.
additions: also too another other second third both well additional

# A statement with one of these is about the past, or about what may never be.
elsewhen: formerly previously once might may would could wish hope if

# One subject can stand in these relations to many things at once.
many: >-
  like love enjoy hate dislike have has own keep speak know play collect want need eat read watch grow visit make
  remember admire miss support teach write can cook bake follow fear include contain sell take

# Past forms without "ed". What happened once does not undo what happened before.
pasts: grew went bought met won lost saw wrote ran flew made found ate drank broke spent built taught came sent paid sang swam

copulas: is are am was were be been being s m re called named answers goes
auxiliaries: has have had ve will ll do does did don doesn t not got
determiners: my our the a an this that
vague: he she it they his her its their there you your we one

# A sentence with no other words than these and function words is a courtesy, and states nothing.
courtesies: >-
  good great nice lovely fine morning afternoon evening night day today weekend thanks thank cheers bye goodbye later soon
  tomorrow see talk speak chat take care hope sorry welcome haha lol wow cool awesome sure right sounds alright no not
  helpful help appreciate meet glad hear happy congrats congratulations lot pretty
