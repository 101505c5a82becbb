from caffetools._cli.main import main

main()
