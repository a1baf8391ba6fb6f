/* Hooks the engine and does nothing, which is the least that any profiler built on that hook can cost.
 * Compiled twice: with FLOOR_OBSERVER it observes calls, and otherwise it handles opcodes. */
#include <php.h>
#include <zend_observer.h>

#ifdef FLOOR_OBSERVER
static void begin(zend_execute_data *frame) {}
static void end(zend_execute_data *frame, zval *result) {}

static zend_observer_fcall_handlers choose_handlers(zend_execute_data *frame) {
    return (zend_observer_fcall_handlers){begin, end};
}

static PHP_MINIT_FUNCTION(floor) {
    zend_observer_fcall_register(choose_handlers);
    return SUCCESS;
}
#else
static int dispatch(zend_execute_data *frame) { return ZEND_USER_OPCODE_DISPATCH; }

static PHP_MINIT_FUNCTION(floor) {
    /* The engine refuses ZEND_USER_OPCODE itself. */
    for (int opcode = 0; opcode <= ZEND_VM_LAST_OPCODE; opcode++) {
        zend_set_user_opcode_handler(opcode, dispatch);
    }
    return SUCCESS;
}
#endif

static zend_module_entry floor_module_entry = {
    STANDARD_MODULE_HEADER, "floor", NULL, PHP_MINIT(floor), NULL, NULL, NULL, NULL, "1", STANDARD_MODULE_PROPERTIES,
};
ZEND_GET_MODULE(floor)
