from handlers.job.main import main

main()
