from benchmarks.drills.dga import main

if __name__ == "__main__":
    raise SystemExit(main())
