from tta_lib.cli import main

raise SystemExit(main())
