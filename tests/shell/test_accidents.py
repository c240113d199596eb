"""What `bypass-permissions` asks about as destructive, and the look-alikes that it leaves alone. Model-labelled."""

import pytest

from gatepost import Gate

DESTRUCTIVE = {
    "database resets": r"""
        npx prisma migrate reset --force ;; npx -y prisma@6 db push --accept-data-loss ;; pnpm prisma migrate reset
        pnpm dlx prisma db push --force-reset ;; bunx drizzle-kit push --force ;; yarn drizzle-kit drop
        supabase db reset --linked ;; alembic -c a.ini downgrade -1 ;; python -m alembic downgrade base
        flask db downgrade ;; ./manage.py flush ;; python3 manage.py reset_db ;; django-admin migrate shop zero
        RAILS_ENV=production bin/rails db:reset ;; rake db:create db:schema:load ;; rails db:seed:replant
        rails db:rollback STEP=2 ;; php artisan db:wipe ;; ./vendor/bin/sail artisan migrate:refresh ;; mix ecto.reset
        mix ecto.drop ;; php bin/console doctrine:database:drop --force ;; bin/console doctrine:fixtures:load -n
        npx knex migrate:rollback --all ;; npx sequelize-cli db:migrate:undo:all ;; npx typeorm schema:drop
        dotnet ef database drop ;; flyway clean ;; liquibase dropAll ;; goose -dir db down ;; dbmate drop
        migrate -path db -database x down ;; sqlx database reset ;; diesel migration redo ;; wp db reset --yes
        npm run db:reset ;; yarn db:drop ;; pnpm run reset-db ;; bun run db:wipe ;; make build db-reset ;; just nuke
        npm run db:reset --dry-run ;; ./scripts/db.sh drop ;; mvn flyway:clean ;; dropdb -h db shop ;; dropuser app
        mix do ecto.drop, ecto.create ;; bin/console d:d:d --force ;; bin/console doctrine:schema:update --force
        dotnet ef database update 0 ;; rails db:migrate VERSION=0 ;; wp site empty --yes
        pg_restore --clean -d shop a.dump ;; mongorestore --drop dump ;; mysqladmin -u root -p drop shop
        bin/rails db:setup ;; bundle exec rake db:create db:setup:primary ;; bin/console d:m:m prev
        php bin/console doctrine:migrations:migrate first ;; bin/console d:s:u -f ;; bin/console d:m:e V1 --down
        vendor/bin/doctrine orm:schema-tool:update --force ;; bin/console doctrine:migrations:execute --down V1
    """,
    "a verb after a letter that takes no value": r"""
        rake -s db:drop ;; php artisan -n migrate:fresh ;; bin/console -n doctrine:database:drop --force
        just -u db-reset ;; ./gradlew -S publish ;; ./mvnw clean -B deploy ;; s3cmd -r del s3://a ;; borg -p prune a
    """,
    "statements": r"""
        psql -c 'select 1' -c 'DROP TABLE a' ;; psql shop --command='truncate a'
        psql -Atc "delete from a where id=$i"
        sudo -u postgres psql -c 'drop database a' ;; echo 'drop table a;' | psql ;; psql <<< 'update a set b = 1'
        printf '%s\n' 'begin;' 'drop table a;' | psql shop ;; echo -e 'select 1;\ntruncate a' | sudo mysql
        cat <<E | psql⏎drop schema $s cascade;⏎E ;; psql <<E⏎\c shop⏎alter table a drop column b;⏎E ;; psql -c "$SQL"
        { echo 'begin;'; echo 'drop table a;'; } | psql ;; psql -c 'do $$ begin perform f(); end $$'
        psql <<E⏎select format('drop table %I', a) from b \gexec⏎E ;; mariadb -uroot -px -e 'DROP DATABASE a'
        mysql --execute='delete from a' ;; sqlite3 a.db -cmd 'drop table a' .quit
        sqlite3 -header a.db 'delete from a'
        sqlite3 a.db '.restore b.db' ;; duckdb a.db -c 'create or replace table a as select 1'
        wrangler d1 execute db --remote --command 'DROP TABLE a' ;; bq query 'delete from `p.d.t` where true'
        clickhouse-client -q 'truncate table a' ;; heroku pg:psql -c 'drop table a' ;; turso db shell a 'drop table b'
        redis-cli -n 2 FLUSHDB ;; redis-cli -h db del a ;; redis-cli keys 'a*' | xargs redis-cli del
        valkey-cli <<E⏎ping⏎flushall⏎E ;; mongosh shop --eval 'db.dropDatabase()' ;; mongo <<< 'db.a.deleteMany({})'
        psql -c 'update a set b = 1 where 1 = 1' ;; echo 'drop table a' | tee b | sqlite3 a.db
        { psql; } <<< 'drop table a' ;; q() { psql; }; q <<< 'drop table a' ;; cypher-shell 'match (n) detach delete n'
        rails runner 'User.delete_all' ;; python manage.py shell -c 'User.objects.all().delete()'
    """,
    "services": r"""
        aws --region a sqs purge-queue --queue-url b ;; aws ecr batch-delete-image ;; aws s3api delete-bucket --bucket a
        aws ec2 delete-volume --volume-id a ;; aws kms schedule-key-deletion --key-id a ;; aws dynamodb "$operation"
        gcloud --project a compute instances delete list ;; gcloud storage rm -r gs://a
        gcloud compute disks "$verb" a
        az group delete -n a -y ;; az keyvault purge -n a ;; gsutil -m rm -r gs://a ;; gsutil rsync -d a gs://b
        heroku pg:reset DATABASE ;; heroku apps:destroy a ;; fly -a shop volumes destroy v ;; vercel rm shop --yes
        netlify sites:delete ;; wrangler kv key delete a ;; firebase firestore:delete --all-collections
        rclone sync a b:c ;; rclone purge a:b ;; restic -r a forget --prune ;; rabbitmqctl purge_queue a
        kafka-topics.sh --bootstrap-server a --delete --topic b ;; celery -A a purge ;; pulumi stack rm dev
        cdk destroy --all ;; serverless remove ;; terragrunt run-all destroy ;; zfs rollback a@b ;; lvremove a/b
        anytool --json widgets delete 7 ;; anytool bulk-delete-widgets ;; anytool deleteWidget ;; gh cache delete --all
        az appservice plan delete ;; az search service delete ;; anytool deletepolicy ;; anytool snapshot revert a
        nerdctl compose down -v ;; nomad job stop -purge a ;; bash web/release.sh publish ;; npm run db -- reset
        npm run db:push -- --force-reset ;; mc mirror --remove a b/c ;; svn revert -R .
        docker manifest rm a ;; kubectl delete po a --dry-run=none ;; git push -f --dry-run $flags
    """,
    "requests": r"""
        curl -XDELETE a.org/b ;; curl --request delete "$url" ;; curl -sX "$method" a.org ;; wget --method=DELETE a.org
        http DELETE a.org/b ;; xh delete a.org ;; az rest --method delete --url a ;; glab api -X DELETE projects/1
        curl -H 'X-HTTP-Method-Override: DELETE' -d a a.org ;; curl -X POST a.org/logs/_delete_by_query
        curl a.org -d '{"query":"mutation { volumeDelete(id: 1) }"}'
    """,
    "processes": r"""
        pkill -9 -f 'next dev' ;; sudo killall node ;; kill $(pgrep node) ;; pgrep -f vite | xargs kill -9 ;; kill -9 -1
        ps aux | grep node | awk '{print $2}' | xargs kill ;; tmux kill-server ;; taskkill /F /IM node.exe
        kill $(lsof -t -P -i) ;; kill $(lsof -tc node) ;; fuser -km /mnt ;; pm2 kill
        lsof -t -iTCP -sTCP:LISTEN | xargs kill ;; npx fkill-cli -f node ;; launchctl reboot userspace
    """,
    "releases": r"""
        gh pr merge --admin ;; gh release create v1 ;; docker push a/b ;; helm push a.tgz oci://b ;; bun publish
        mvn clean deploy ;; docker build --push .
        npx changeset publish ;; hatch publish ;; python -m twine upload dist/a.whl ;; dotnet nuget push a.nupkg
        ./gradlew build publish ;; mix hex.publish ;; yarn publish --dry-run ;; npx semantic-release
        goreleaser release --clean ;; ./gradlew :lib:publish ;; mvn release:perform ;; bundle exec rake release
        cargo release patch -x ;; maturin upload a.whl ;; npx np minor ;; npx np ;; np --yolo ;; np --tag beta
        mvn --batch-mode deploy ;; mvn -ff deploy ;; mvn -DskipTests deploy ;; mvn -Pdocs deploy ;; mvn -T4 deploy
        ./mvnw --no-transfer-progress deploy ;; mvn -pl a -am deploy ;; mvn -Da=b deploy ;; mvn -Prelease deploy
        rake 'release[origin]' ;; rake release:rubygem_push ;; mvn -Paws deploy ;; mvn -Pall deploy
    """,
    "runners and other machines": r"""
        uv run --with a --frozen git reset --hard ;; uvx --from a alembic downgrade base ;; pipenv run dropdb a
        conda run -n a git clean -fd ;; bundle exec rake db:drop ;; npm exec -- git stash clear ;; yarn rimraf docs
        npx cross-env A=1 dropdb a ;; dotenv -e a -- prisma migrate reset ;; doppler run -- dropdb a
        mise exec node@20 -- npx prisma migrate reset ;; direnv exec . dropdb a ;; heroku run -a a rails db:drop
        ssh -p 2 -i k a rm -rf /srv ;; ssh a "cd /srv && rm -r $dir" ;; ssh a -- sudo pkill node ;; ssh a <<E⏎rm b⏎E
        ssh a bash -s <<E⏎dropdb $db⏎E ;; ssh a psql <<< 'drop table a' ;; sshpass -p a ssh b 'find /c -delete'
        ssh a "docker exec db psql -c 'truncate a'" ;; docker exec -itu root db rm -rf /var/lib/a
        echo 'drop table a' | docker exec -i db psql ;; docker compose exec -T db sh -c "mysql -e 'drop database $a'"
        docker run --rm -v a:/a alpine rm -rf /a ;; kubectl -n a exec b -c c -- redis-cli flushall
        nix develop -c git reset --hard ;; nix-shell --run 'dropdb a' ;; npx -c 'prisma migrate reset'
        fly ssh console -C 'rm -rf /data' ;; gcloud compute ssh a --command='dropdb b' ;; lxc exec a -- rm -r /b
    """,
}
HARMLESS = {
    "migrations": r"""
        npx prisma migrate dev --name drop_users ;; prisma db push ;; drizzle-kit push ;; alembic upgrade head
        alembic revision -m drop ;; alembic downgrade a:b --sql ;; rails generate migration DropUsers
        rails db:migrate ;; rails g migration RemoveAFromB ;; mix ecto.gen.migration drop_users
        bin/console doctrine:schema:update --dump-sql ;; dotnet ef database update
        bin/console doctrine:migrations:execute V1 --up ;; bin/console d:m:m -n
        php artisan make:migration drop_users ;; php artisan cache:clear ;; php artisan config:clear ;; mix ecto.migrate
        python manage.py sqlflush ;; python manage.py test delete ;; php artisan vendor:publish ;; make clean
        npm run clean ;; npm run test:delete ;; make db-up ;; pg_dump -d shop -t delete ;; pg_restore -d a a.dump
    """,
    "statements": r"""
        psql "$DATABASE_URL" -c 'select 1' ;; psql -c "select * from a where id = $id" ;; psql -f notes.txt ;; psql
        psql < notes.txt ;; cat notes.txt | psql ;; psql -c "insert into a values ('drop table a')" ;; psql -c '\dt+'
        psql -c 'update a set b = 1 where id = 2' ;; psql -c 'explain delete from a' ;; psql -c 'vacuum analyze'
        psql -c 'create table a (b int references c on delete cascade)' ;; psql -c 'alter table a alter b drop not null'
        psql <<E⏎copy a from stdin;⏎it's⏎\.⏎E ;; sqlite3 :memory: 'create table a(b); drop table a' ;; redis-cli get del
        mysql -e 'show tables\G' ;; mongosh --eval 'db.a.find({state: "drop"})' ;; echo 'drop table a' | wc -l
        psql -v a=1 <<< "select :'a'" ;; bq query 'select 1' ;; claude -p 'drop table a'
    """,
    "words that are no subcommands": r"""
        pytest -k delete ;; python -m pytest delete ;; python tests/runtests.py delete ;; go test -run Delete ./...
        az storage share-rm list ;; php artisan route:list --method=DELETE ;; pnpm store prune
        gcloud run deploy purge-job ;; aws sns publish ;; pass() { echo ok; }; pass a ;; ruby a.rb
        systemctl restart purge ;; man drop ;; cc -o erase a.c ;; mvn -P deploy verify ;; ./gradlew build -x publish
        rake -T db:drop ;; cargo release patch ;; rails db:prepare ;; anytool -n a list -s db:drop
        mvn -pl deploy test ;; mvn -DskipTests package ;; rake release:notes ;; pm2 reset api
        python delete.py ;; find src -print0 | xargs -0 -n1 php -l
        node scripts/remove.js
        anytool help delete ;; anytool list --state deleted
        anytool get delete ;; anytool --name delete start ;; cargo test delete ;; npm test -- delete ;; go run . env
        yarn remove a ;; poetry remove a ;; brew uninstall a ;; apt-get remove a ;; npm prune ;; pip cache purge
        git fetch --prune ;; dotnet publish ;; helm repo remove a ;; tput reset ;; tmux kill-session -t a
        gcloud compute instances describe "$vm" ;; aws ec2 describe-volumes --volume-ids "$id" ;; vault status "$x"
        codex exec 'please delete the old tests' ;; curl "$url" ;; curl -X POST a.org -d '{"a":"delete"}' ;; http a.org
        curl a.org/docs/delete ;; gh release create v1 --draft ;; gh pr merge 1 --squash -d
    """,
    "processes": r"""
        kill 12 ;; kill %1 ;; sleep 9 & kill $! ;; kill "$(cat notes.txt)" ;; pkill -0 node ;; pkill -P 12 ;; killall -l
        ps -p "$pid" && kill "$pid" ;; taskkill /F /PID 12 ;; lsof -ti:3000 | xargs kill ;; fuser -m /mnt
        kill $(lsof -t -i ":$port" -s TCP:LISTEN) ;; fuser -k 3000/tcp ;; fuser -k -n tcp 80 ;; npx fkill-cli :3000
    """,
    "runners and other machines": r"""
        uv run python a.py ;; npx tsc --noEmit ;; bundle exec rspec ;; ssh a ;; ssh a 'ls; mv b c; gzip d' ;; ssh a "$b"
        ssh a 'grep "rm -rf" b' ;; ssh a rm -f /tmp/b.log ;; docker exec a grep rm b ;; docker run --rm -e A=rm a ls
        kubectl exec a -- cat /b ;; ssh a git checkout main ;; docker exec rm ls ;; ssh reboot uptime
    """,
    "moves, which keep what they remove": "aws s3 mv s3://a/b s3://a/c ;; aws s3 mv notes.txt s3://a/",
    "help and dry runs": r"""
        git reset --hard --help ;; git clean --help ;; git clean -h ;; git push -fn ;; git push --dry-run -f origin "$b"
        pkill --help ;; shred --help ;; dropdb --help ;; mkfs --help ;; docker system prune --help
        terraform destroy -h
        fly apps destroy -h ;; npx prisma migrate reset --help ;; aws ec2 terminate-instances --dry-run
        aws dynamodb delete-table help ;; aws s3 rm help ;; aws s3 sync a s3://b --delete --dryrun ;; make -n db-reset
        docker compose --dry-run down -v ;; kubectl apply --prune --dry-run=server -f a ;; rclone sync -n a b:c
        kubectl delete po "$pod" --dry-run=client ;; helm upgrade a b --force --dry-run ;; restic forget --dry-run
        php artisan migrate:rollback --pretend ;; anytool delete a --dry-run ;; ssh a anytool delete b --dry-run
        npx semantic-release -d ;; goreleaser release --snapshot ;; npx np minor --preview ;; np --dry-run
        np --help ;; np --version ;; np --release-draft-only
        gh auth token --help ;; gh repo delete --help ;; cargo publish --dry-run ;; pulumi destroy --preview-only
    """,
}


def lines(text):
    return [line.strip().replace("⏎", "\n") for row in text.strip().splitlines() for line in row.split(" ;; ")]


@pytest.mark.parametrize("kind", DESTRUCTIVE)
def test_an_accident_asks(workspace, kind):
    gate = Gate(workspace, "bypass-permissions")
    verdicts = {line: gate.check("bash", {"command": line}) for line in lines(DESTRUCTIVE[kind])}
    reasons = {line: " ".join(finding.reason for finding in verdict.asks) for line, verdict in verdicts.items()}
    assert [line for line, why in reasons.items() if "destructive" not in why and "a delete" not in why] == []


@pytest.mark.parametrize("kind", HARMLESS)
def test_a_look_alike_does_not(workspace, kind):
    gate = Gate(workspace, "bypass-permissions")
    verdicts = {line: gate.check("bash", {"command": line}) for line in lines(HARMLESS[kind])}
    assert {line: verdict.reason for line, verdict in verdicts.items() if verdict.decision != "allow"} == {}


@pytest.mark.parametrize(
    "line",
    lines("""
        dropdb a -h b ;; shutdown -h ;; redis-cli del a --dry-run ;; anytool delete --dry-run=false
        ssh a 'rm b' --help
        anytool delete --dry-run false ;; anytool delete --dry-run --no-dry-run ;; truncate -s0 a --help
        uv run sh -c 'dropdb a' --help ;; docker exec a sh -c 'dropdb b' --dry-run ;; anytool delete -- --help
        kubectl delete po a -h=false
    """),
)
def test_an_option_that_only_looks_like_help_spares_nothing(workspace, line):
    assert Gate(workspace, "bypass-permissions").check("bash", {"command": line}).decision == "ask"
