/* The engine headers that bindgen reads, and the few things that only C can say. */
#include <php.h>

#include <SAPI.h>
#include <Zend/zend_exceptions.h>
#include <Zend/zend_extensions.h>
#include <Zend/zend_generators.h>
#include <Zend/zend_vm.h>
#include <ext/standard/basic_functions.h>
#include <ext/standard/file.h>
#include <ext/standard/info.h>
#include <php_main.h>
#include <php_ticks.h>
#if PHP_VERSION_ID >= 80000
#include <Zend/zend_observer.h>
#endif
#if PHP_VERSION_ID >= 80100
#include <Zend/zend_fibers.h>
#endif

/* Bindgen evaluates constants, but not macros that call other macros. */
static const char *const PROF_EXTENSION_BUILD_ID = ZEND_EXTENSION_BUILD_ID;
static const char *const PROF_MODULE_BUILD_ID = ZEND_MODULE_BUILD_ID;
static const size_t PROF_CALL_FRAME_SLOT = (sizeof(zend_execute_data) + sizeof(zval) - 1) / sizeof(zval);
#if PHP_VERSION_ID >= 80000
static const uint32_t PROF_MAY_BE_ANY = MAY_BE_ANY;
#endif

/* Runs `work`, and says whether it came back instead of bailing out. */
_Bool prof_try(void (*work)(void *), void *data);
zend_string *prof_string_new(const char *bytes, size_t len);
void prof_unwrap_reference(zval *value);
zval *prof_static_members(zend_class_entry *class);
/* The name of the driver of a PDO or a PDOStatement, or null. */
const char *prof_pdo_driver(const zend_object *object, _Bool is_statement);
_Bool prof_has_put_in_environment(const char *name, size_t len);
_Bool prof_handles_signal(int number);
void prof_call_with_false(zend_function *builtin, zval *result);
/* Leaves the arguments as they were. */
void prof_format(char *into, size_t size, const char *format, va_list arguments);
void **prof_map_ptr_slot(uintptr_t offset);
HashTable *prof_shutdown_functions(void);
zend_stack *prof_output_handlers(void);
/* Makes a built-in function a shutdown function, once. It does nothing before PHP 8.5. */
void prof_call_at_shutdown(const char *name);
void prof_mark_defined(const void *start, size_t len);
void *prof_module_globals(zend_module_entry *module);
#if PHP_VERSION_ID >= 80000
void prof_observe_call(zend_execute_data *frame);
#endif
