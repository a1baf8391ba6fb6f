/* A PHP module that does what other extensions do behind the engine's back. */
#include <php.h>
#include <sys/wait.h>
#include <zend_interfaces.h>

static zend_long multiplications;

static int on_multiply(zend_execute_data *execute_data) {
    multiplications++;
    return ZEND_USER_OPCODE_DISPATCH;
}

/* Forks without telling pcntl or the engine, as Swoole does. */
PHP_FUNCTION(bare_fork) { RETURN_LONG(fork()); }

/* The same, with a child that calls `on_start` and then waits for 100 ms in C, as a worker of Swoole's does. */
PHP_FUNCTION(bare_worker) {
    RETVAL_LONG(fork());
    if (Z_LVAL_P(return_value) == 0) {
        zval result;
        zend_call_method_with_0_params(NULL, NULL, NULL, "on_start", &result);
        usleep(100000);
    }
}

/* The wait status of a child. */
PHP_FUNCTION(bare_wait) {
    int status = -1;
    wait(&status);
    RETURN_LONG(status);
}

/* What a daemon does as it starts. The script's own file stays open. */
PHP_FUNCTION(close_all_descriptors) {
    for (int descriptor = 4; descriptor < 256; descriptor++) close(descriptor);
}

/* How often our opcode handler ran. It is installed if HOOK_MULTIPLY is set. */
PHP_FUNCTION(multiplications) { RETURN_LONG(multiplications); }

PHP_MINIT_FUNCTION(helper) {
    return getenv("HOOK_MULTIPLY") ? zend_set_user_opcode_handler(ZEND_MUL, on_multiply) : SUCCESS;
}

ZEND_BEGIN_ARG_INFO(no_arguments, 0)
ZEND_END_ARG_INFO()

static const zend_function_entry functions[] = {
    PHP_FE(bare_fork, no_arguments) PHP_FE(bare_wait, no_arguments) PHP_FE(multiplications, no_arguments)
    PHP_FE(bare_worker, no_arguments) PHP_FE(close_all_descriptors, no_arguments) PHP_FE_END
};

zend_module_entry helper_module_entry = {
    STANDARD_MODULE_HEADER, "helper", functions, PHP_MINIT(helper), NULL, NULL, NULL, NULL, "1", STANDARD_MODULE_PROPERTIES
};

ZEND_GET_MODULE(helper)
