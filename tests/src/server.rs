//! PHP behind a real web server: FPM with nginx, or Apache with mod_php.

use std::fs;
use std::net::{SocketAddr, TcpStream};
use std::os::unix::net::UnixStream;
use std::process::Command;

use crate::http::Client;
use crate::{Ini, Process, ProfileDir, Response, Scratch, Signal};
use crate::{built, checkout, clean_command, free_address, installation, is_root, poll, prof_lines, wait_for};

/// A site to be served, with prof.so loaded and idle. Its pages are the files in `tests/php/www`.
///
/// As root, the workers run as `www-data`. Behind nginx, the query parameters `prof_enable`, `prof_mode` and
/// `prof_period` become FastCGI parameters.
pub struct Site {
    pub scratch: Scratch,
    ini: Vec<(String, String)>,
    env: Vec<(String, String)>,
    pool: String,
    web: String,
    workers: usize,
}

impl Default for Site {
    fn default() -> Self {
        let scratch = Scratch::default();
        // Copied, because the workers' user may be unable to read the checkout.
        let scripts = checkout().join("tests/php");
        let pages = fs::read_dir(scripts.join("www")).unwrap().map(|entry| entry.unwrap().path());
        for path in pages.chain([scripts.join("lib.php")]) {
            scratch.write(format!("www/{}", path.file_name().unwrap().display()), fs::read(&path).unwrap());
        }
        let (log, dir) = (scratch.write("php.log", ""), scratch.profiles().0);
        fs::set_permissions(&log, std::os::unix::fs::PermissionsExt::from_mode(0o666)).unwrap();
        Self { scratch, ini: vec![], env: vec![], pool: String::new(), web: String::new(), workers: 1 }
            .ini("zend_extension", built("prof.so").display())
            .ini("prof.dir", dir.display())
            .ini("include_path", ".:/usr/share/php")
            .ini("display_errors", "0")
            .ini("log_errors", "1")
            .ini("error_log", log.display())
            .ini("opcache.enable", "0")
    }
}

impl Ini for Site {
    fn ini(mut self, name: &str, value: impl ToString) -> Self {
        self.ini.push((name.into(), value.to_string()));
        self
    }
}

impl Site {
    /// Sets a variable in the environment of FPM's or Apache's master process.
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Adds a line to FPM's pool.
    pub fn pool(mut self, line: &str) -> Self {
        self.pool += &format!("{line}\n");
        self
    }

    /// Adds a line to nginx's PHP location, or to Apache's configuration.
    pub fn web(mut self, line: &str) -> Self {
        self.web += &format!("{line}\n");
        self
    }

    pub fn workers(self, workers: usize) -> Self {
        Self { workers, ..self }
    }

    /// Adds a page whose first line is `<?php require_once 'lib.php'; ` and the first line of `code`.
    pub fn page(self, name: &str, code: &str) -> Self {
        self.scratch.write(format!("www/{name}"), format!("<?php require_once __DIR__ . '/lib.php'; {code}"));
        self
    }

    pub fn fpm(self) -> Server {
        let (root, address) = (self.scratch.path().display().to_string(), free_address());
        let user = if is_root() { "user = www-data" } else { "" };
        let Self { pool, web, workers, .. } = &self;
        let fpm_conf = format!(
            "[global]\nerror_log = {root}/server.log\nprocess_control_timeout = 5\n\
             [www]\n{user}\nlisten = {root}/fpm.sock\nlisten.mode = 0666\npm = static\npm.max_children = {workers}\n\
             catch_workers_output = yes\n{pool}"
        );
        let mut fpm = self.master(installation().fpm.as_ref().unwrap());
        fpm.args(["-F", "-c"]).arg(self.write_ini()).arg("-y").arg(self.scratch.write("fpm.conf", fpm_conf));
        let mut master = Process::spawn(&mut fpm);

        let temp_paths =
            ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|it| format!("{it}_temp_path {root};"));
        let nginx_conf = format!(
            "daemon off; master_process off; pid {root}/nginx.pid; events {{}}
            http {{ access_log off; {temp_paths}
                server {{ listen {address}; root {root}/www;
                    location / {{
                        include /etc/nginx/fastcgi_params;
                        fastcgi_split_path_info ^(.+?\\.php)(/.*)$;
                        fastcgi_param SCRIPT_FILENAME $document_root$fastcgi_script_name;
                        fastcgi_param PROF_ENABLE $arg_prof_enable;
                        fastcgi_param PROF_MODE $arg_prof_mode;
                        fastcgi_param PROF_PERIOD $arg_prof_period;
                        fastcgi_pass unix:{root}/fpm.sock;
                        {web}
                    }}
                }}
            }}",
            temp_paths = temp_paths.concat()
        );
        let conf = self.scratch.write("nginx.conf", nginx_conf);
        let mut nginx = Process::spawn(clean_command("nginx").args(["-e", "stderr", "-c"]).arg(conf));
        master.wait_until(|| UnixStream::connect(self.scratch.join("fpm.sock")).is_ok());
        nginx.wait_until(|| TcpStream::connect(address).is_ok());
        self.serve(address, master, Some(nginx))
    }

    pub fn apache(self) -> Server {
        let (root, address) = (self.scratch.path().display().to_string(), free_address());
        let user = if is_root() { "User www-data\nGroup www-data" } else { "" };
        let modules = ["mpm_prefork", "authz_core", "env"]
            .map(|name| format!("LoadModule {name}_module /usr/lib/apache2/modules/mod_{name}.so\n"));
        let Self { web, workers, .. } = &self;
        let conf = format!(
            "{modules}LoadModule php_module {php}\nServerRoot {root}\nServerName localhost\nListen {address}\n{user}\n\
             PidFile apache.pid\nErrorLog server.log\nDocumentRoot {root}/www\nKeepAlive Off\nStartServers {workers}\n\
             MinSpareServers 1\nMaxRequestWorkers {workers}\nPHPIniDir {ini}\nSetHandler application/x-httpd-php\n{web}",
            modules = modules.concat(),
            php = installation().apache_module.as_ref().unwrap().display(),
            ini = self.write_ini().display(),
        );
        let conf = self.scratch.write("apache.conf", conf);
        let mut master = Process::spawn(self.master("apache2").args(["-DFOREGROUND", "-f"]).arg(conf));
        master.wait_until(|| TcpStream::connect(address).is_ok());
        self.serve(address, master, None)
    }

    fn master(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = clean_command(program);
        command.env("PHP_INI_SCAN_DIR", "").envs(self.env.iter().cloned());
        command
    }

    fn write_ini(&self) -> std::path::PathBuf {
        let lines: Vec<_> = self.ini.iter().map(|(name, value)| format!("{name}=\"{value}\"\n")).collect();
        self.scratch.write("php.ini", lines.concat())
    }

    fn serve(self, address: SocketAddr, master: Process, nginx: Option<Process>) -> Server {
        Server { master, nginx, client: Client::new(address), address, scratch: self.scratch }
    }
}

/// A [`Site`] that is being served, until this is dropped.
pub struct Server {
    /// FPM's or Apache's.
    pub master: Process,
    nginx: Option<Process>,
    client: Client,
    pub address: SocketAddr,
    pub scratch: Scratch,
}

impl Server {
    #[track_caller]
    pub fn get(&self, path: &str) -> Response {
        self.send("GET", path, &[])
    }

    #[track_caller]
    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)]) -> Response {
        self.try_send(method, path, headers).unwrap_or_else(|cause| panic!("{method} {path}: {cause}"))
    }

    pub fn try_send(&self, method: &str, path: &str, headers: &[(&str, &str)]) -> Result<Response, ureq::Error> {
        self.client.send(method, path, headers)
    }

    pub fn profiles(&self) -> ProfileDir {
        self.scratch.profiles()
    }

    /// PHP's error log, followed by FPM's or Apache's own.
    pub fn full_log(&self) -> String {
        self.scratch.read("php.log") + &self.scratch.read("server.log") + &self.master.stderr()
    }

    /// The lines that the extension logged.
    pub fn log(&self) -> Vec<String> {
        prof_lines(&self.full_log())
    }

    /// The master's children.
    pub fn workers(&self) -> Vec<u32> {
        let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.master.pid())).unwrap();
        children.split_whitespace().map(|pid| pid.parse().unwrap()).collect()
    }

    /// FPM's reload or Apache's graceful restart. Returns when new workers have replaced the old ones.
    pub fn reload(&self) {
        let old = self.workers();
        self.master.signal(if self.nginx.is_some() { Signal::USR2 } else { Signal::USR1 });
        wait_for("new workers", || {
            let new = self.workers();
            (!new.is_empty() && new.iter().all(|pid| !old.contains(pid))).then_some(())
        });
    }

    /// Asserts that no worker has crashed, and that nothing has logged a PHP error or a line of prof's.
    #[track_caller]
    pub fn assert_healthy(&self) {
        let log = self.full_log();
        let signs = ["SIGSEGV", "SIGABRT", "SIGBUS", "exit signal", "panicked", "PHP Warning", "PHP Fatal", "prof: "];
        assert!(!signs.iter().any(|sign| log.contains(sign)), "{log}");
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            crate::note!("server log:\n{}", self.full_log());
        }
        // FPM's master may have left the process group, so it must end its workers itself.
        if !self.master.has_ended() {
            self.master.signal(Signal::TERM);
            poll(std::time::Duration::from_secs(2), || self.master.has_ended().then_some(()));
        }
    }
}
