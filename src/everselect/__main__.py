from everselect.cli import main

main(prog_name="everselect")
