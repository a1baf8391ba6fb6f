#include "wrapper.h"

#if __has_include(<valgrind/memcheck.h>)
#include <valgrind/memcheck.h>
#else
#define VALGRIND_MAKE_MEM_DEFINED(start, len)
#endif

_Bool prof_try(void (*work)(void *), void *data)
{
	volatile _Bool came_back = 0;
	zend_try {
		work(data);
		came_back = 1;
	} zend_end_try();
	return came_back;
}

zend_string *prof_string_new(const char *bytes, size_t len)
{
	return zend_string_init(bytes, len, 0);
}

void prof_unwrap_reference(zval *value)
{
	zend_unwrap_reference(value);
}

zval *prof_static_members(zend_class_entry *class)
{
	return class->static_members_table__ptr ? CE_STATIC_MEMBERS(class) : NULL;
}

/* A PHP that was built without PDO lacks its header. */
#if __has_include(<ext/pdo/php_pdo_driver.h>)
#include <ext/pdo/php_pdo_driver.h>

const char *prof_pdo_driver(const zend_object *object, _Bool is_statement)
{
	const void *whole = (const char *)object - object->handlers->offset;
	const pdo_dbh_t *connection =
		is_statement ? ((const pdo_stmt_t *)whole)->dbh : ((const pdo_dbh_object_t *)whole)->inner;
	return connection && connection->driver ? connection->driver->driver_name : NULL;
}
#else
const char *prof_pdo_driver(const zend_object *object, _Bool is_statement)
{
	return NULL;
}
#endif

_Bool prof_has_put_in_environment(const char *name, size_t len)
{
	return zend_hash_num_elements(&BG(putenv_ht)) && zend_hash_str_exists(&BG(putenv_ht), name, len);
}

/* PHP puts a handler of its own in front of several signals, and keeps the program's choice behind it. */
_Bool prof_handles_signal(int number)
{
	struct sigaction action;
	if (number < 1 || number >= NSIG || sigaction(number, NULL, &action) != 0 || action.sa_handler == SIG_DFL) {
		return 0;
	}
#ifdef ZEND_SIGNALS
	return action.sa_handler == SIG_IGN || SIGG(handlers)[number - 1].handler != SIG_DFL;
#else
	return 1;
#endif
}

/* Calls a built-in function with one argument, past every hook and observer. The VM's stack has only inline functions. */
void prof_call_with_false(zend_function *builtin, zval *result)
{
	zend_execute_data *call = zend_vm_stack_push_call_frame(ZEND_CALL_TOP_FUNCTION, builtin, 1, NULL);
	ZVAL_FALSE(ZEND_CALL_ARG(call, 1));
	ZVAL_NULL(result);
	call->prev_execute_data = EG(current_execute_data);
	EG(current_execute_data) = call;
	builtin->internal_function.handler(call, result);
	EG(current_execute_data) = call->prev_execute_data;
	zend_vm_stack_free_call_frame(call);
}

void prof_format(char *into, size_t size, const char *format, va_list arguments)
{
	va_list copy;
	va_copy(copy, arguments);
	vsnprintf(into, size, format, copy);
	va_end(copy);
}

void **prof_map_ptr_slot(uintptr_t offset)
{
#if PHP_VERSION_ID >= 80100
	return ZEND_MAP_PTR_OFFSET2PTR(offset);
#else
	void *ZEND_MAP_PTR(field) = (void *) offset;
	return ZEND_MAP_PTR_OFFSET2PTR(field);
#endif
}

HashTable *prof_shutdown_functions(void)
{
	return BG(user_shutdown_function_names);
}

zend_stack *prof_output_handlers(void)
{
	return &OG(handlers);
}

void prof_call_at_shutdown(const char *name)
{
#if PHP_VERSION_ID >= 80500
	php_shutdown_function_entry entry = {
		.fci_cache.function_handler = zend_hash_str_find_ptr(EG(function_table), name, strlen(name)),
	};
	if (entry.fci_cache.function_handler) {
		register_user_shutdown_function(name, strlen(name), &entry);
	}
#endif
}

void prof_mark_defined(const void *start, size_t len)
{
	VALGRIND_MAKE_MEM_DEFINED(start, len);
}

void *prof_module_globals(zend_module_entry *module)
{
#ifdef ZTS
	return module->globals_size && *module->globals_id_ptr ? TSRMG_BULK(*module->globals_id_ptr, void *) : NULL;
#else
	return module->globals_ptr;
#endif
}

#if PHP_VERSION_ID >= 80000
/* Both are inline functions in some versions. */
void prof_observe_call(zend_execute_data *frame)
{
	zend_observer_fcall_begin(frame);
	zend_observer_fcall_end(frame, NULL);
}
#endif
