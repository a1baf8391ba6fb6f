/* Serves requests on several threads of one thread-safe PHP, as FrankenPHP does.
 *
 * usage: threads PHP.INI GENERATIONS REQUESTS MODE:SCRIPT...
 *
 * Each MODE:SCRIPT gets a thread that runs the script REQUESTS times, profiled unless MODE is empty. When all have
 * ended, the next generation of threads starts.
 */
#include <pthread.h>
#include <sapi/embed/php_embed.h>

struct job {
    pthread_t thread;
    char *mode, *script;
};

static int requests;
static __thread struct job *job;

static char *request_variable(const char *name, size_t length) {
    if (!job || !*job->mode) return NULL;
    return !strcmp(name, "PROF_ENABLE") ? "1" : !strcmp(name, "PROF_MODE") ? job->mode : NULL;
}

static void fill_server_array(zval *array) {
    php_register_variable("REQUEST_URI", SG(request_info).request_uri, array);
}

static void *serve(void *given) {
    job = given;
    ts_resource(0);
    for (int i = 0; i < requests; i++) {
        SG(server_context) = job;
        SG(options) |= SAPI_OPTION_NO_CHDIR;
        SG(request_info).request_method = "GET";
        SG(request_info).request_uri = strrchr(job->script, '/');
        SG(request_info).path_translated = job->script;
        if (php_request_startup() != SUCCESS) exit(3);
        zend_file_handle file;
        zend_stream_init_filename(&file, job->script);
        php_execute_script(&file);
        zend_destroy_file_handle(&file);
        php_request_shutdown(NULL);
    }
    ts_free_thread();
    return NULL;
}

int main(int argc, char **argv) {
    /* Opcache works only for the hosts that it knows by name. */
    php_embed_module.name = "frankenphp";
    php_embed_module.getenv = request_variable;
    php_embed_module.register_server_variables = fill_server_array;
    php_embed_module.php_ini_path_override = argv[1];
    requests = atoi(argv[3]);
    php_tsrm_startup();
    zend_signal_startup();
    sapi_startup(&php_embed_module);
    if (php_embed_module.startup(&php_embed_module) != SUCCESS) return 2;

    int count = argc - 4;
    struct job jobs[count];
    for (int i = 0; i < count; i++) {
        jobs[i].script = argv[4 + i];
        jobs[i].mode = strsep(&jobs[i].script, ":");
    }
    for (int generation = atoi(argv[2]); generation > 0; generation--) {
        for (int i = 0; i < count; i++) pthread_create(&jobs[i].thread, NULL, serve, &jobs[i]);
        for (int i = 0; i < count; i++) pthread_join(jobs[i].thread, NULL);
    }

    php_module_shutdown();
    sapi_shutdown();
    tsrm_shutdown();
    return 0;
}
