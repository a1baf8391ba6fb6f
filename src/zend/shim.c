#include "wrapper.h"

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

#if PHP_VERSION_ID >= 80000
/* Both are inline functions in some versions. */
void prof_observe_call(zend_execute_data *frame)
{
	zend_observer_fcall_begin(frame);
	zend_observer_fcall_end(frame, NULL);
}
#endif
