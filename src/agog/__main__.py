from agog.cli import main

main()
