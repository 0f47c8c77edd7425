# Keys and values for when PI-LLM's own dictionary is not given. Model-written.
bird: [heron, finch, crow, swan, robin, wren, stork, eagle, falcon, magpie, puffin, pelican, sparrow, owl, parrot, dove,
  raven, gull, hawk, lark, quail, ibis, toucan, condor, petrel, grouse, thrush, plover, cuckoo, osprey, egret, tern]
city: [Oslo, Lima, Cairo, Quito, Hanoi, Perth, Dakar, Porto, Turin, Kyoto, Riga, Accra, Minsk, Tunis, Sofia, Bern, Leeds,
  Osaka, Delhi, Miami, Milan, Ghent, Basel, Cork, Malmo, Izmir, Lagos, Seoul, Doha, Baku, Graz, Lille]
fruit: [apple, pear, plum, mango, lemon, lime, cherry, grape, melon, peach, fig, guava, papaya, kiwi, quince, banana,
  apricot, lychee, coconut, pomelo, raspberry, nectarine, tangerine, persimmon, mulberry, cranberry, pineapple, damson,
  kumquat, durian, tamarind, currant]
tool: [hammer, chisel, wrench, pliers, drill, spade, rake, clamp, mallet, trowel, axe, awl, rasp, lathe, vise, shears,
  crowbar, hoe, sander, scythe, anvil, auger, hacksaw, jigsaw, ladder, pickaxe, ratchet, scalpel, sickle, tongs, winch,
  gouge]
material: [wool, silk, linen, steel, brass, glass, oak, clay, slate, granite, marble, cotton, leather, rubber, copper,
  bronze, nylon, velvet, bamboo, concrete, plaster, pewter, denim, satin, tweed, ivory, amber, jade, zinc, tin, canvas,
  porcelain]
