#!/bin/sh
# Runs an instance of Debian's Tomcat in the working directory, on the loopback port $2. $1 is the directory of `java`.
# The servlet must have been compiled to `servlet` there.
set -eu
application=webapps/ROOT
mkdir -p conf temp "$application/WEB-INF/classes"
mv servlet "$application/WEB-INF/classes"
truncate --size 1M "$application/large.txt"
echo hello > "$application/index.html"
# Tomcat itself expands this variable.
# shellcheck disable=SC2016
echo 'common.loader="${catalina.home}/lib/*.jar"' > conf/catalina.properties
cat > conf/server.xml <<END
<Server port="-1">
  <Service name="Catalina">
    <Connector address="127.0.0.1" port="$2"/>
    <Engine name="Catalina" defaultHost="localhost">
      <Host name="localhost" appBase="webapps">
        <Valve className="org.apache.catalina.valves.AccessLogValve" directory="logs"/>
      </Host>
    </Engine>
  </Service>
</Server>
END
cat > conf/web.xml <<END
<web-app xmlns="https://jakarta.ee/xml/ns/jakartaee" version="6.0">
  <servlet>
    <servlet-name>default</servlet-name>
    <servlet-class>org.apache.catalina.servlets.DefaultServlet</servlet-class>
  </servlet>
  <servlet-mapping>
    <servlet-name>default</servlet-name>
    <url-pattern>/</url-pattern>
  </servlet-mapping>
</web-app>
END
echo waiting
JAVA_HOME=$(dirname "$1") CATALINA_HOME=/usr/share/tomcat10 CATALINA_BASE=$PWD exec /usr/share/tomcat10/bin/catalina.sh run > tomcat.log 2>&1
