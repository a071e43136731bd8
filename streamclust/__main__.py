from streamclust.cli.main import main

main()
