from benchmarks.alarms.weldpool import main

if __name__ == "__main__":
    raise SystemExit(main())
