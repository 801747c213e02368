from mltool.cli import main

main()
