from whyoom.cli import main

main()
