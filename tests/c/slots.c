/* Reserves slots in functions' run-time caches, as monitoring agents do. It loads as a module or as a zend_extension.
 * USER_SLOTS and BUILTIN_SLOTS say how many, for each sort of function. */
#include <php.h>
#include <Zend/zend_extensions.h>

static int reserve(zend_extension *extension) {
#if PHP_VERSION_ID >= 80400
    zend_get_op_array_extension_handles("slots", atoi(getenv("USER_SLOTS")));
    zend_get_internal_function_extension_handles("slots", atoi(getenv("BUILTIN_SLOTS")));
#endif
    return SUCCESS;
}

PHP_MINIT_FUNCTION(slots) { return reserve(NULL); }

zend_module_entry slots_module_entry = {
    STANDARD_MODULE_HEADER, "slots", NULL, PHP_MINIT(slots), NULL, NULL, NULL, NULL, "1", STANDARD_MODULE_PROPERTIES
};

ZEND_GET_MODULE(slots)

ZEND_DLEXPORT zend_extension_version_info extension_version_info = {ZEND_EXTENSION_API_NO, ZEND_EXTENSION_BUILD_ID};
ZEND_DLEXPORT zend_extension zend_extension_entry = {
    .name = "slots", .version = "1", .author = "", .URL = "", .copyright = "", .startup = reserve, .resource_number = -1
};
