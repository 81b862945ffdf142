from mrfseg.cli import main

main()
