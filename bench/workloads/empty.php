<?php
// Does nothing, which leaves only what a profiler costs per run.
