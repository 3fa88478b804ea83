from spark_eval.cli import main

main()
