dnl Lets phpize and PIE build prof: Makefile.frag hands the work to cargo.

PHP_ARG_ENABLE([prof], [whether to build prof], [AS_HELP_STRING([--enable-prof], [Build prof, the PHP profiler])], [yes])

if test "$PHP_PROF" != no; then
  AC_PATH_PROG([CARGO], [cargo], [], [$PATH:$HOME/.cargo/bin])
  if test -z "$CARGO"; then
    AC_MSG_ERROR([prof is written in Rust, and cargo was not found. Get it from https://rustup.rs, or use a prebuilt tarball.])
  fi

  dnl Cargo runs in another directory.
  PROF_PHP_CONFIG=$(command -v "$PHP_CONFIG")
  case $PROF_PHP_CONFIG in
    /*) ;;
    *) PROF_PHP_CONFIG=$(pwd)/$PROF_PHP_CONFIG ;;
  esac

  PHP_ADD_BUILD_DIR([modules])
  PHP_SUBST([CARGO])
  PHP_SUBST([PROF_PHP_CONFIG])
  PHP_ADD_MAKEFILE_FRAGMENT([$abs_srcdir/Makefile.frag], [$abs_srcdir], [.])
fi
