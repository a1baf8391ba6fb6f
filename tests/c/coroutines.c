/* A stand-in for Swoole, under its name. It does to the engine what Swoole does, and in the same order:
 *
 * - Each coroutine has a C stack and a VM stack of its own, whose outermost frame has no name and no caller.
 * - It tells the engine's observers of its switches only if swoole.enable_fiber_mock is on.
 * - It reports a start when the starter's frames are out of sight already.
 * - Its loop waits in C.
 * - Its interrupt hook suspends the running coroutine, whoever has raised the interrupt.
 */
#include <php.h>
#include <ucontext.h>
#include <zend_observer.h>

#define C_STACK_SIZE (256 * 1024)
#define VM_PAGE_SIZE 8192

typedef struct coroutine {
    ucontext_t registers;
    zend_fiber_context *context;
    struct coroutine *resumer, *next_asleep;
    zend_vm_stack page;
    zval *top, *end, task;
    size_t page_size;
    zend_execute_data *frame;
    JMP_BUF *bailout;
    void *stack_base, *stack_limit;
    uint64_t due_ns;
    bool has_ended;
} coroutine;

static coroutine main_line, *running = &main_line, *asleep;
static zend_function nameless = {.type = ZEND_INTERNAL_FUNCTION};
static void (*next_interrupt)(zend_execute_data *);
static bool is_hooked;

static uint64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000ull + now.tv_nsec;
}

static void save(coroutine *it) {
    it->page = EG(vm_stack), it->top = EG(vm_stack_top), it->end = EG(vm_stack_end);
    it->page_size = EG(vm_stack_page_size), it->frame = EG(current_execute_data), it->bailout = EG(bailout);
#ifdef ZEND_CHECK_STACK_LIMIT
    it->stack_base = EG(stack_base), it->stack_limit = EG(stack_limit);
#endif
}

static void restore(coroutine *it) {
    EG(vm_stack) = it->page, EG(vm_stack_top) = it->top, EG(vm_stack_end) = it->end;
    EG(vm_stack_page_size) = it->page_size, EG(current_execute_data) = it->frame, EG(bailout) = it->bailout;
#ifdef ZEND_CHECK_STACK_LIMIT
    EG(stack_base) = it->stack_base, EG(stack_limit) = it->stack_limit;
#endif
    running = it;
}

static void report(coroutine *from, coroutine *to) {
    if (from->context && to->context) zend_observer_fiber_switch_notify(from->context, to->context);
}

/* Returns when `to` has been suspended or has ended. */
static void enter(coroutine *from, coroutine *to) {
    to->resumer = from;
    swapcontext(&from->registers, &to->registers);
    if (to->has_ended) free(to);
}

static void suspend_until(uint64_t due_ns) {
    coroutine *it = running, **place = &asleep;
    while (*place && (*place)->due_ns <= due_ns) place = &(*place)->next_asleep;
    it->due_ns = due_ns, it->next_asleep = *place, *place = it;
    report(it, it->resumer);
    save(it);
    restore(it->resumer);
    swapcontext(&it->registers, &it->resumer->registers);
}

static void on_interrupt(zend_execute_data *frame) {
    if (running != &main_line) suspend_until(0);
    if (next_interrupt) next_interrupt(frame);
}

static void run_task(void) {
    coroutine *it = running;
    zend_vm_stack page = zend_vm_stack_new_page(VM_PAGE_SIZE, NULL);
    it->page = page, it->page_size = VM_PAGE_SIZE, it->end = page->end;
    it->frame = memset(page->top, 0, sizeof(zend_execute_data));
    it->frame->func = &nameless;
    it->top = page->top + ZEND_CALL_FRAME_SLOT;
    restore(it);
    if (INI_BOOL("swoole.enable_fiber_mock")) {
        it->context = ecalloc(1, sizeof(zend_fiber_context));
        zend_observer_fiber_init_notify(it->context);
    }
    report(it->resumer, it);

    zval result;
    call_user_function(NULL, NULL, &it->task, &result, 0, NULL);
    zval_ptr_dtor(&result);
    zval_ptr_dtor(&it->task);
    if (it->context) {
        it->context->status = ZEND_FIBER_STATUS_DEAD;
        report(it, it->resumer);
        zend_observer_fiber_destroy_notify(it->context);
        efree(it->context);
    }
    zend_vm_stack_destroy();
    restore(it->resumer);
    it->has_ended = true;
    setcontext(&it->resumer->registers);
}

PHP_FUNCTION(go) {
    zval *task;
    if (zend_parse_parameters(ZEND_NUM_ARGS(), "z", &task) == FAILURE) return;
    if (!is_hooked) next_interrupt = zend_interrupt_function, zend_interrupt_function = on_interrupt, is_hooked = true;
    main_line.context = EG(main_fiber_context);
    coroutine *starter = running, *it = memset(malloc(sizeof(coroutine) + C_STACK_SIZE), 0, sizeof(coroutine));
    ZVAL_COPY(&it->task, task);
    getcontext(&it->registers);
    it->registers.uc_stack = (stack_t){.ss_sp = it + 1, .ss_size = C_STACK_SIZE};
    makecontext(&it->registers, run_task, 0);
    save(starter);
    running = it;
    enter(starter, it);
}

PHP_FUNCTION(coroutine_sleep) {
    double seconds;
    if (zend_parse_parameters(ZEND_NUM_ARGS(), "d", &seconds) == SUCCESS) suspend_until(now_ns() + seconds * 1e9);
}

PHP_FUNCTION(swoole_event_wait) {
    while (asleep) {
        coroutine *it = asleep;
        asleep = it->next_asleep;
        for (uint64_t now; (now = now_ns()) < it->due_ns;) usleep((it->due_ns - now) / 1000);
        report(&main_line, it);
        save(&main_line);
        restore(it);
        enter(&main_line, it);
    }
}

PHP_INI_BEGIN()
PHP_INI_ENTRY("swoole.enable_fiber_mock", "0", PHP_INI_ALL, NULL)
PHP_INI_END()

PHP_MINIT_FUNCTION(coroutines) { return REGISTER_INI_ENTRIES(); }

PHP_MSHUTDOWN_FUNCTION(coroutines) {
    UNREGISTER_INI_ENTRIES();
    return SUCCESS;
}

ZEND_BEGIN_ARG_INFO(no_arguments, 0)
ZEND_END_ARG_INFO()
ZEND_BEGIN_ARG_INFO(one_argument, 0)
ZEND_ARG_INFO(0, value)
ZEND_END_ARG_INFO()

static const zend_function_entry functions[] = {
    PHP_FE(go, one_argument) PHP_FE(coroutine_sleep, one_argument) PHP_FE(swoole_event_wait, no_arguments) PHP_FE_END
};

zend_module_entry coroutines_module_entry = {
    STANDARD_MODULE_HEADER, "swoole", functions, PHP_MINIT(coroutines), PHP_MSHUTDOWN(coroutines), NULL, NULL, NULL, "1",
    STANDARD_MODULE_PROPERTIES
};

ZEND_GET_MODULE(coroutines)
