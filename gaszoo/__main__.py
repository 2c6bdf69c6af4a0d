from gaszoo.cli.main import main

main()
