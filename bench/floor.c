/* Hooks the engine and does nothing, which is the least that any profiler built on that hook can cost.
 * Compiled once for each hook: FLOOR_OBSERVER, FLOOR_ALLOCATOR and FLOOR_HANDLERS. */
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
#elif defined(FLOOR_ALLOCATOR)
static zend_mm_heap *heap;

static void *allocate(size_t size) { return _zend_mm_alloc(heap, size); }
static void release(void *block) { _zend_mm_free(heap, block); }
static void *resize(void *block, size_t size) { return _zend_mm_realloc(heap, block, size); }

static PHP_RINIT_FUNCTION(floor) {
    heap = zend_mm_get_heap();
    zend_mm_set_custom_handlers(heap, allocate, release, resize);
    return SUCCESS;
}

static PHP_RSHUTDOWN_FUNCTION(floor) {
    zend_mm_set_custom_handlers(heap, NULL, NULL, NULL);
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
    STANDARD_MODULE_HEADER, "floor", NULL,
#ifdef FLOOR_ALLOCATOR
    NULL, NULL, PHP_RINIT(floor), PHP_RSHUTDOWN(floor),
#else
    PHP_MINIT(floor), NULL, NULL, NULL,
#endif
    NULL, "1", STANDARD_MODULE_PROPERTIES,
};
ZEND_GET_MODULE(floor)
