from doortally.cli import main

main()
