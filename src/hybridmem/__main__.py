from hybridmem.cli import main

main()
